"""`@cronward.job`."""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, Unpack

from cronward.api.function_process import call_here, flush_open_files, function_body
from cronward.api.keywords import JobKeywords
from cronward.core.errors import CronwardError
from cronward.core.settings.layers import table_layer
from cronward.core.settings.values import job_name
from cronward.jobs.enclosing_run import is_inside_run_of
from cronward.runner.run_job import run_job

P = ParamSpec("P")


def job(name: str, **options: Unpack[JobKeywords]) -> Callable[[Callable[P, object]], Callable[P, None]]:
    """Make each call of a function, plain or `async`, one run of the job `name`.

    The keywords are the options of `cronward run`. A call runs the function in a forked process and waits for it, so
    what the function returns, or changes in memory, does not reach the caller. An int that it returns is its exit
    code, as under `sys.exit(main())`. The call returns None where
    `cronward run` would exit 0, after a success or a skip, and otherwise raises SystemExit with that exit code.

    Inside a run of the same name the function is simply called, as part of that run.
    """
    if not isinstance(name, str):
        raise CronwardError('Give the job a name: @cronward.job("sync-orders").')
    job_name(name)

    def decorate(function: Callable[P, object]) -> Callable[P, None]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise CronwardError(f"The job {name} is a generator, so calling it would run nothing. Remove its yield.")

        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            call = functools.partial(function, *args, **kwargs)
            if is_inside_run_of(name):
                call_here(call)
                return
            if threading.current_thread() is not threading.main_thread():
                raise CronwardError(f"Call the job {name} from the main thread: only that one receives signals.")
            flags = table_layer(options, f'in @cronward.job("{name}")')
            if "command" in flags.given or "shell" in flags.given:
                flags.problems.append(f"command and shell {flags.place}: the function is the command.")
            flags.given["command"] = ("python", os.path.abspath(sys.argv[0]), getattr(function, "__name__", name))
            flush_open_files()  # Or both processes would write what is buffered.
            if code := run_job(name, flags, dict(os.environ), function_body(call)):
                raise SystemExit(code)

        return run

    return decorate
