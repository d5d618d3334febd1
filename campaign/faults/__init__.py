"""The faults. Each makes the calls that give it something to break, and heals before it returns.

It returns False if it found nothing to hit. It then does not count, and is tried again.
"""

from collections.abc import Callable
from functools import partial

from campaign.catalog import LEASE, Job
from campaign.faults import channels, clocks, container, files, jobs, signals, stores
from campaign.faults.strike import Fault


def _ordinary(job: Job) -> bool:
    """The others have faults of their own."""
    return not (job.steady or job.in_burst or job.every or job.program == "docker")


def _runs_when_called(job: Job) -> bool:
    return _ordinary(job) and (job.forced or not (job.store or job.only_when_due))


def _php(job: Job) -> bool:
    return _runs_when_called(job) and job.program in ("php", "shell")


def _behind_proxy(job: Job) -> bool:
    return job.forced and job.store != "sentinel"


def _in_store(name: str) -> Callable[[Job], bool]:
    return lambda job: job.forced and job.store == name


def _in_container(job: Job) -> bool:
    return bool(job.every)


FAULTS = (
    Fault("kill-job", 2, _runs_when_called, partial(signals.kill, "job")),
    Fault("kill-supervisor", 3, _runs_when_called, partial(signals.kill, "supervisor")),
    Fault("kill-guard", 3, _ordinary, partial(signals.kill, "guard")),
    Fault("kill-cronward", 4, _ordinary, partial(signals.kill, "cronward")),
    Fault("kill-host", 1, _runs_when_called, signals.kill_host),
    Fault("reboot", 2, _runs_when_called, partial(signals.kill_host, reboot=True)),
    Fault("kill-monitor", 1, lambda job: job.monitored, signals.kill_monitor),
    Fault("freeze-supervisor", 1, _runs_when_called, partial(signals.freeze, "supervisor")),
    Fault("freeze-run", 1, _runs_when_called, partial(signals.freeze, "run")),
    Fault("hang", 2, lambda job: _runs_when_called(job) and job.warn_after < LEASE, jobs.hang),
    Fault("time-out", 1, lambda job: _ordinary(job) and job.timeout, jobs.outlast_timeout),
    Fault("hide", 1, lambda job: job.program == "python" and job.timeout, jobs.hide),
    Fault("docker-exec", 1, lambda job: job.program == "docker", jobs.outlast_timeout_elsewhere),
    Fault("exit-0", 1, _php, jobs.exit_0),
    Fault("task-fail", 1, lambda job: job.tasks, jobs.fail_in_task),
    Fault("task-hang", 1, lambda job: job.tasks, jobs.hang_in_task),
    Fault("hostile-variables", 1, _php, jobs.set_hostile_variables),
    Fault("delete-lock", 2, _runs_when_called, files.delete_lock_files),
    Fault("fill-disk", 1, _runs_when_called, files.fill_disk),
    Fault("fill-disk-and-shm", 1, _runs_when_called, partial(files.fill_disk, memory_too=True)),
    Fault("lock-history", 1, _runs_when_called, files.lock_history),
    Fault("clock-forward", 2, _runs_when_called, partial(clocks.step_clock, forward=True)),
    Fault("clock-back", 1, _runs_when_called, partial(clocks.step_clock, forward=False)),
    Fault("monitor-clock", 1, lambda job: job.monitored, clocks.step_monitor_clock),
    Fault("channel-down", 2, _runs_when_called, channels.take_channel_down),
    Fault("spam", 1, lambda job: _php(job) and job.channels == ("webhook",), partial(jobs.follow_plan, "spam")),
    Fault("burst", 1, lambda job: job.in_burst, channels.burst),
    Fault("freeze-store", 1, _behind_proxy, partial(stores.disturb_store, stores.freeze_store)),
    Fault("partition", 1, _behind_proxy, partial(stores.disturb_store, stores.partition, one_host=True)),
    Fault("cut-store", 1, _behind_proxy, partial(stores.disturb_store, stores.cut, one_host=True)),
    Fault("flush-store", 1, _in_store("redis"), partial(stores.disturb_store, stores.flush)),
    Fault("fail-over", 1, _in_store("sentinel"), partial(stores.disturb_store, stores.fail_over)),
    Fault("switch-over", 1, _in_store("sentinel"), partial(stores.disturb_store, stores.switch_over)),
    Fault("lock-table", 1, _in_store("mysql"), partial(stores.disturb_store, stores.lock_table)),
    Fault("kill-container", 1, _in_container, partial(container.disturb_container, container.kill)),
    Fault("replace-container", 1, _in_container, partial(container.disturb_container, container.replace)),
    Fault("container-clock", 1, _in_container, partial(container.disturb_container, container.restart, by=-2 * 3600)),
)
