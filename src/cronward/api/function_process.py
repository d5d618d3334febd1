"""A forked process that runs one function, and ends as the interpreter would have."""

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from types import TracebackType
from typing import NoReturn

from cronward.runner.process.launch import Body


def function_body(call: Callable[[], object]) -> Body:
    """Notes the caller's descriptors now, so that the function's process can close those that cronward opens later."""
    callers = _open_descriptors()

    def body(environment: Mapping[str, str], lock_fds: Sequence[int]) -> NoReturn:
        for fd in _open_descriptors() - callers - {0, 1, 2, *lock_fds}:
            os.close(fd)
        os.environ.clear()
        os.environ.update(environment)
        time.tzset()
        _forget_callers_exit_work()
        code = _exit_code(call)
        # Not by raising SystemExit, which would run the caller's `finally` blocks a second time.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        if "logging" in sys.modules:
            sys.modules["logging"].shutdown()
        os._exit(code if flush_open_files() else code or 120)

    return body


def call_here(call: Callable[[], object]) -> None:
    result = call()
    if isinstance(result, Awaitable):
        import asyncio

        result = asyncio.run(_awaited(result))
    # Under `sys.exit(main())` this is how a script fails, and it must not pass for a success.
    if isinstance(result, int) and not isinstance(result, bool) and result:
        print(f"The function returned {int(result)}, which is taken as its exit code.", file=sys.stderr)
        raise SystemExit(result if 0 < result < 256 else 1)


async def _awaited(result: Awaitable[object]) -> object:
    return await result


def _forget_callers_exit_work() -> None:
    """That is the caller's to do. But `multiprocessing` must still join the processes that the function starts."""
    atexit._clear()
    if util := sys.modules.get("multiprocessing.util"):
        sys.modules["multiprocessing.process"]._children.clear()
        util._finalizer_registry.clear()
        atexit.register(util._exit_function)


def flush_open_files() -> bool:
    """False if one could not be written."""
    flushed = True
    for file in gc.get_objects():
        if issubclass(type(file), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            try:
                with contextlib.suppress(ValueError):  # It is closed.
                    file.flush()
            except OSError as error:
                flushed = False
                os.write(2, f"OSError: cannot write {getattr(file, 'name', 'a file')}: {error.strerror}\n".encode())
    return flushed


def _exit_code(call: Callable[[], object]) -> int:
    try:
        call_here(call)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        flush_open_files()
        sys.excepthook(type(error), error.with_traceback(_users_part(error)), error.__traceback__)
        return 1
    return 0


def _users_part(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return frames


def _open_descriptors() -> set[int]:
    return {int(fd) for fd in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{fd}")}
