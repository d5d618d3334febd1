"""What the WordPress adapter writes to the stream, and that the site cannot tell."""

import re
import time
from pathlib import Path

import pytest

from tests.support.frameworks import Blog, reported


@pytest.fixture(scope="module")
def site(tmp_path_factory, mariadb):
    return Blog(tmp_path_factory.mktemp("site") / "blog", mariadb)


@pytest.fixture
def blog(site):
    for path in [*(site.folder / "switches").iterdir(), site.folder / "worked"]:
        path.unlink(missing_ok=True)
    return site


def dispatch(blog, *arguments, **options):
    return reported(blog, "WordPress", "wp-cron.php", *arguments, **options)


def test_each_hook_is_one_task_and_each_event_one_run(blog):
    now = int(time.time())
    singles = [("blog_notify", now + offset, None) for offset in (-30, -20, 5000)]
    blog.set_events(
        ("blog_sync", now - 100, "hourly"), ("blog_backup", now + 900, "daily"), *singles, ("blog_gone", 5, None)
    )
    result, reports = dispatch(blog)
    assert {name: task for name, task in reports.declared().items() if name.startswith("blog_")} == {
        "blog_sync": {"due": now - 100, "next": now + 3500, "schedule": "hourly"},
        "blog_backup": {"next": now + 900, "schedule": "daily"},
        "blog_notify": {"due": now - 30, "next": now + 5000, "occasional": True},
    }
    assert [line["task"] for line in reports.lines("start")] == blog.worked() == ["blog_sync", *["blog_notify"] * 2]
    assert [line.get("error") for line in reports.lines("end")] == [None] * 3
    assert result.stdout == "".join(f"working on {hook}\n" for hook in blog.worked())
    assert Path(reports.runs()["blog_sync"]["output_file"]).read_text() == "working on blog_sync\n"


@pytest.mark.parametrize(
    ("mode", "error"),
    [
        (
            "throw",
            r"No connection for blog_sync \(RuntimeException at \S+/blog.php:\d+; caused by: the cable is out",
        ),
        ("die", r"Gave up on blog_sync \(it ended the whole run with exit or die\)$"),
        ("wp_die", r"No licence for blog_sync \(it ended"),
    ],
)
def test_the_end_of_the_run_belongs_to_the_hook_that_was_running(blog, mode, error):
    blog.switch("blog_sync", mode)
    results = []
    for env in ({"CRONWARD_TASKS": ""}, {}):
        blog.set_events(("blog_backup", 10, None), ("blog_sync", 20, "daily"), ("blog_digest", 30, None))
        result, reports = dispatch(blog, env=env)
        results.append((result.returncode, result.stdout, result.stderr))
    assert results[0] == results[1]
    runs = reports.runs()
    assert list(runs) == ["blog_backup", "blog_sync"]
    assert "error" not in runs["blog_backup"]
    assert re.match(error, runs["blog_sync"]["error"])
    assert runs["blog_sync"]["ends_dispatcher"]


def test_a_hook_that_unhooks_itself_or_whose_query_is_meant_to_fail_succeeds(blog):
    blog.switch("blog_sync", "unhook")
    blog.switch("blog_backup", "probe")
    blog.set_events(("blog_sync", 10, None), ("blog_backup", 20, None), ("blog_digest", 4000000000, None))
    runs = dispatch(blog)[1].runs()
    assert {name: run.get("error") for name, run in runs.items()} == {"blog_sync": None, "blog_backup": None}
    assert "missing' doesn't exist" in runs["blog_backup"]["output"]


def test_a_failed_query_fails_its_hook_alone(blog):
    blog.switch("blog_backup", "query")
    blog.set_events(("blog_backup", 10, None), ("blog_sync", 20, None))
    runs = dispatch(blog)[1].runs()
    assert runs["blog_backup"]["error"] == f"WordPress database error: Table '{blog.database}.missing' doesn't exist"
    assert "error" not in runs["blog_sync"]


def test_hooks_for_single_events_are_bounded(blog):
    plugin = blog.folder / "content/mu-plugins/many.php"
    plugin.write_text("<?php foreach (range(0, 119) as $number) add_action(\"blog_$number\", '__return_null');")
    blog.set_events(*((f"blog_{number}", 3000000000 + number, None) for number in range(120)))
    declared = dispatch(blog)[1].declared()
    plugin.unlink()
    assert [name for name, task in declared.items() if task.get("occasional")] == [f"blog_{n}" for n in range(100)]


@pytest.mark.parametrize(
    ("arguments", "hooks"),
    [(["blog_sync", "--due-now"], ["blog_sync"]), (["--due-now", "--exclude=blog_sync,other"], ["blog_backup"])],
)
def test_only_the_hooks_that_wp_cli_is_asked_for_are_declared(blog, arguments, hooks):
    blog.set_events(("blog_sync", 4000000000, "daily"), ("blog_backup", 4000000000, "daily"))
    declared = dispatch(blog, "@live", "--path=/srv", "cron", "event", "run", *arguments)[1].declared()
    assert [name for name in declared if name.startswith("blog_")] == hooks


def test_an_unknown_version_runs_unseen(blog):
    plugin = blog.folder / "content/mu-plugins/future.php"
    plugin.write_text("<?php $GLOBALS['wp_version'] = '8.0';")
    blog.set_events(("blog_sync", 10, None))
    _, reports = dispatch(blog)
    plugin.unlink()
    assert blog.worked() == ["blog_sync"]
    [line] = reports.lines()
    assert line["event"] == "unseen"
    assert line["reason"] == "this is WordPress 8.0, and cronward knows WordPress 5.1 to 7"
