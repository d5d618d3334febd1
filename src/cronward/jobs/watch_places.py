"""Watches the state directories that crontab lines choose for themselves.

Nothing else would find their missed runs. After `setup`, nothing else would even send their alerts.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import table_layer
from cronward.jobs.catalog import Catalog
from cronward.jobs.dead_cron import CronEvidence
from cronward.jobs.reporting.delivery import ViaRoot
from cronward.jobs.watch import Concern, watch_once
from cronward.records import job_rows
from cronward.records.state_dir import StateDir


class LinePlace(NamedTuple):
    """A line's own `--state-dir` and `--config`, as full paths. Either may be empty."""

    state_dir: str
    config: str


def watch_places(
    places: Iterable[LinePlace],
    watched: Catalog,
    complain: Callable[[str], None],
    evidence: Sequence[CronEvidence],
    via_root: ViaRoot | None = None,
) -> Iterator[Concern]:
    """`watched` has had its pass, so its directories are left out."""
    done = set(map(os.path.realpath, watched.state_paths))
    evidence = [each._replace(user="") for each in evidence]  # This user's other jobs show that cron lives, too.
    for place in places:
        flags = table_layer({name: path or None for name, path in place._asdict().items()}, "of a crontab line")
        try:
            with closing(Catalog(flags, complain)) as catalog:
                state = StateDir(catalog.defaults.state_dir)
                if (path := os.path.realpath(state.path)) in done or not os.path.exists(state.history):
                    continue
                done.add(path)
                # The config's other jobs do not run there, and must not be expected there.
                catalog.names = [row.job for row in catalog.history_in(state).read(job_rows.every) if not row.forgotten]
                yield from watch_once(catalog, evidence, via_root)
        except (CronwardError, OSError) as error:
            yield Concern(str(error))
