"""The campaign's Python job. It does what CAMPAIGN_PLAN says, and notes each step in the ledger.

job.php is its twin. With an argument it runs itself through the Python API, as the job of that name.
"""

import os
import signal
import sys
import time

LONGEST_LIFE = 900


def note(kind: str, fields: str) -> None:
    """The JSON is written out here because importing json would double the job's cost."""
    entry = f'\n{{"kind": "{kind}", "at": {time.monotonic()}, "call": {os.environ["CAMPAIGN_CALL"]}, {fields}}}'
    with open(os.environ["CAMPAIGN_LEDGER"], "a") as ledger:
        ledger.write(entry)


def work(by: str, seconds: float, release: str = "") -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until and not os.path.exists(release):
        note("work", f'"by": "{by}"')
        time.sleep(0.1)


def start_child() -> int:
    """As hard to end as a child can be: it leaves the session, and ignores TERM."""
    if pid := os.fork():
        return pid
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    work("child", LONGEST_LIFE)
    os._exit(0)


def main() -> None:
    with open("/proc/self/comm", "w") as name:
        name.write("campaign-job")
    plan, run, slot = (os.environ[name] for name in ("CAMPAIGN_PLAN", "CRONWARD_RUN_ID", "CRONWARD_SLOT"))
    note("start", f'"run": "{run}", "slot": "{slot}", "fence": {os.environ.get("CRONWARD_FENCE", 0)}')
    print(f"Working to the plan: {plan}", flush=True)
    child = start_child() if os.environ["CAMPAIGN_CHILD"] else None
    work("job", {"hold": LONGEST_LIFE, "slow": 0.5}.get(plan, 0), os.environ["CAMPAIGN_RELEASE"])
    if child:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    note("end", f'"ok": {"false" if plan == "fail" else "true"}')
    if plan == "fail":
        raise RuntimeError("The plan was to fail.")


if sys.argv[1:]:
    import cronward

    cronward.job(sys.argv[1], skip_exit_code=75)(main)()
else:
    main()
