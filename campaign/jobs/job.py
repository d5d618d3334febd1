"""The campaign's Python job. It does what CAMPAIGN_PLAN says, and notes each step in the ledger.

job.php is its twin. With an argument it runs itself through the Python API, as the job of that name.
The JSON is written out here because importing json would double the job's cost.
"""

import os
import signal
import sys
import time

LONGEST_LIFE = 900
NOBODY = 65534
SECONDS = {"hold": LONGEST_LIFE, "slow": 0.5, "long": 3.5, "sudo": 7, "setuid": 7}
RELEASE = os.environ.get("CAMPAIGN_RELEASE", "")


def run_id() -> str:
    return os.environ.get("CAMPAIGN_RUN") or os.environ["CRONWARD_RUN_ID"]


def note(kind: str, fields: str) -> None:
    call = os.environ.get("CAMPAIGN_CALL") or int(run_id()[-12:], 16)  # `cronward cron` numbers no calls.
    os.write(ledger, f'\n{{"kind": "{kind}", "at": {time.monotonic()}, "call": {call}, {fields}}}'.encode())


def work(by: str, seconds: float, release: str = "") -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until and not os.path.exists(release):
        note("work", f'"by": "{by}"')
        time.sleep(0.1)


def start_child(release: str = "") -> int:
    """As hard to end as a child can be: it leaves the session, and ignores TERM."""
    if pid := os.fork():
        return pid
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    work("child", LONGEST_LIFE, release)
    os._exit(0)


def report(event: str, task: str, fields: str) -> bool:
    """A line of the task protocol. False if it could not be written."""
    line = f'{{"v": 1, "event": "{event}", "task": "{task}", "time": {time.time()}, "run": "{run_id()}", {fields}}}\n'
    try:
        with open(os.environ["CRONWARD_TASKS"], "a") as stream:
            stream.write(line)
    except (KeyError, OSError):
        return False
    return True


def dispatch(tasks: list[str], plan: str) -> None:
    """The first task fails or hangs if that is the plan, and the last does the run's work."""
    for task in tasks:
        child = start_child(RELEASE) if (task, plan) == (tasks[0], "task-hang") else None
        reported = report("start", task, f'"pid": {child or os.getpid()}')
        code = int((task, plan) == (tasks[0], "task-fail") or bool(child and os.waitpid(child, 0)[1]))
        if task == tasks[-1]:
            work("job", SECONDS.get(plan, 0), RELEASE)
        reported &= report("end", task, f'"exit_code": {code}')
        note("task", f'"task": "{task}", "code": {code}, "reported": {str(reported).lower()}')


def main() -> None:
    with open("/proc/self/comm", "w") as name:
        name.write("campaign-job")
    given = os.environ
    if (plan := given["CAMPAIGN_PLAN"]) == "any":
        plan = {"0": "fail", "1": "long"}.get(run_id()[-1], "slow")
    place = f'"host": "{given["CAMPAIGN_HOST"]}", "job": "{given.get("CRONWARD_JOB", "")}"'
    slot, fence = given.get("CRONWARD_SLOT", ""), given.get("CRONWARD_FENCE", 0)
    note("start", f'"run": "{run_id()}", "slot": "{slot}", "fence": {fence}, {place}')
    print(f"Working to the plan: {plan}", flush=True)
    if plan in ("sudo", "setuid"):  # /proc hides it from now on. Only as a setuid program can it still be signalled.
        os.setresuid(NOBODY if plan == "sudo" else 0, NOBODY, NOBODY)
    child = start_child() if given.get("CAMPAIGN_CHILD") else None
    if tasks := given.get("CAMPAIGN_TASKS", "").split():
        dispatch(tasks, plan)
    else:
        work("job", SECONDS.get(plan, 0), RELEASE)
    if child:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    note("end", f'"ok": {"false" if plan == "fail" else "true"}')
    if plan == "fail":
        raise RuntimeError("The plan was to fail.")


ledger = os.open(os.environ["CAMPAIGN_LEDGER"], os.O_WRONLY | os.O_APPEND)
if sys.argv[1:]:
    import cronward

    cronward.job(sys.argv[1], skip_exit_code=75)(main)()
else:
    main()
