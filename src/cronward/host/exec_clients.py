"""Finds `docker exec` and its kin among a job's processes. Ending one would free the lock while its work goes on."""

from collections.abc import Iterable

from cronward.core.exec_clients import exec_client_name
from cronward.host.processes import Process


def exec_clients(processes: Iterable[Process]) -> dict[Process, str]:
    """Each with its name, such as `docker exec`."""
    return {process: name for process in processes if (name := exec_client_name(process.arguments))}
