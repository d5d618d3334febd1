"""The plan of `setup`, and its steps. They are in an order that leaves no job silent if one of them fails."""

import os
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.urls import url_label
from cronward.core.settings.layers import Layer
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, forget_configs
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.config_access import jobs_by_user
from cronward.crontab.machine.environment import account
from cronward.crontab.registration import LeftOut, NotRegistered, Registered, find_jobs, plan_registration, register
from cronward.crontab.rewrite.all_users import Adoptions, adopt_all
from cronward.crontab.rewrite.local_machine import Wishes, program_for
from cronward.crontab.rewrite.saving import apply_change
from cronward.crontab.setup.grants import plan_grants
from cronward.crontab.setup.journal import load_journal
from cronward.crontab.setup.system_config import ConfigChange, checksum, write_config
from cronward.crontab.setup.watcher import Watcher, install_watcher, plan_watcher, timer_is_enabled
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import parse_crontab
from cronward.host.config_files import SYSTEM_CONFIG
from cronward.host.users import host_name, user_name
from cronward.host.zones import machine_zone
from cronward.jobs import sharing
from cronward.jobs.reporting.addressing import channels_of
from cronward.jobs.reporting.monitor_probe import probe_monitor
from cronward.notify.channels import Channel, send
from cronward.records.state_dir import StateDir

_PATIENCE = 10.0


class Setup(NamedTuple):
    config: ConfigChange
    copies: sharing.Copies
    watcher: Watcher
    adoptions: Adoptions
    jobs: list[WrappedJob]  # All that the crontabs will have.
    former_readers: list[str]  # Users with jobs who can read the config's secrets until it is closed.
    refused: list[tuple[str, str]]  # Users, each with a job whose table has a secret and is another user's.

    @property
    def changes_anything(self) -> bool:
        has_new_lines = any(adoption.plan.changed for adoption in self.adoptions.crontabs)
        is_shared = sharing.is_shared() and sharing.are_in_place(self.copies)
        return has_new_lines or self.config.is_needed or self.watcher.is_needed or not is_shared


class Tested(NamedTuple):
    label: str
    error: str


def plan_setup(config: ConfigChange, dialect: Dialect, wishes: Wishes, shares: Collection[tuple[str, str]]) -> Setup:
    """`shares` are users, each with a job whose table root wants them to have."""
    adoptions = adopt_all(dialect, wishes._replace(will_be_shared=True))
    jobs = [job for adoption in adoptions.crontabs for job in adoption.jobs]
    adopted = [(job.user, job.name) for adoption in adoptions.crontabs for job in adoption.new_jobs if job.name]
    grants, refused = plan_grants(jobs, [*shares, *adopted])
    others = [user for user in grants if user != "root" and account(user) and config.old is not None]
    readers = [user for user in others if not denied(user, SYSTEM_CONFIG, os.R_OK)]
    watcher = plan_watcher(dialect, program_for("root", wishes.program))
    copies = sharing.plan_copies(config.new, grants)
    with_secrets = {table.partition("/")[0] for table, _ in copies.readers}
    return Setup(
        config, copies, watcher, adoptions, jobs, readers, [each for each in refused if each[1] in with_secrets]
    )


def try_channels(config: ConfigChange) -> list[Tested]:
    """Send a test to each channel that hears of every job, and ask the monitor whether it is there."""
    settings, zone = config.settings, machine_zone().zone
    alert = Alert("test", "cronward", host_name(), "", time.time(), user_name())

    def try_one(channel: Channel) -> Tested:
        return Tested(channel.label, send(channel, [alert], _PATIENCE, zone)[0].cause)

    with ThreadPoolExecutor(4) as pool:
        trials = list(pool.map(try_one, channels_of(settings)))
    if settings.monitor and (config.sets_monitor or not trials):
        # Healthchecks refuses a probe for a check that it does not have yet. Registering shows if the key is wrong.
        receipt = probe_monitor(settings, StateDir(settings.state_dir), _PATIENCE, may_create=False)
        is_there = receipt.arrived or (receipt.fate == "refused" and bool(trials))
        trials.append(Tested(f"monitor {url_label(settings.monitor)}", "" if is_there else receipt.cause))
    return trials


def apply_setup(setup: Setup) -> Iterator[str]:
    """Makes each change as its report is asked for."""
    journal, config = load_journal(), setup.config
    if setup.watcher.starts_timer and not timer_is_enabled():
        journal.started_timer = True
    if config.old is not None and config.old_access and config.old_access != config.access:
        journal.config_access, journal.config_checksum = list(config.old_access), checksum(config.old)
    for adoption in setup.adoptions.crontabs:
        source, dialect, old, _ = adoption.change
        before = parse_crontab(old, dialect, system=source.system)
        journal.lines |= {text: before.lines[number - 1].text for number, text in adoption.plan.changed.items()}
        for user, names in jobs_by_user(adoption.new_jobs).items():
            journal.jobs[user] = sorted({*journal.jobs.get(user, ()), *names})
    journal.store()

    if setup.watcher.is_needed and not setup.watcher.line:
        install_watcher(setup.watcher)
        yield f"Installed {setup.watcher.place}."
    sharing.share_config(setup.copies.sharing.grants, config.new)
    if setup.watcher.is_needed:
        sharing.note_watch()  # Its first pass is up to a minute away, and users' `status` must not call it absent.
    if config.is_needed:
        write_config(config.new, config.access)
        forget_configs()
        yield f"Wrote {SYSTEM_CONFIG}."
    for change, plan in setup.adoptions.crontabs:
        if plan.changed:
            backup = apply_change(change, Layer(""), for_other_user=True).backup
            yield f"Wrote {change.source.name}. The old one is in {backup}."
    if setup.watcher.line:  # Last, since root's crontab must not change between its plan and its adoption.
        install_watcher(setup.watcher)
        yield f"Added watch to {setup.watcher.place}."


def register_jobs(setup: Setup) -> list[Registered | LeftOut | NotRegistered]:
    names = {(job.user, job.name) for job in setup.jobs}
    files = (adoption.change.source.path for adoption in setup.adoptions.crontabs)
    jobs = [job for file in files for job in find_jobs(file, None) if (job.user, job.name) in names]
    if not any(job.resolved.settings.monitor for job in jobs):
        return []
    planned, others = plan_registration(jobs, None)
    return [*others, *register(planned)]
