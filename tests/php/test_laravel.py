"""What the Laravel adapter writes to the stream, and that the application cannot tell."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.clock import epoch
from tests.support.frameworks import Shop, reported
from tests.support.system import need, need_root, wait_for


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def dispatch(shop, schedule, at=None, **options):
    """`at` sets Laravel's own clock."""
    shop.set_schedule(schedule)
    if at:
        autoload = shop.folder / "vendor/autoload.php"
        autoload.write_text(f"{autoload.read_text()} Illuminate\\Support\\Carbon::setTestNow('{at}');")
    return reported(shop, "Laravel", "artisan", "schedule:run", **options)


NAMES = {
    "command('feed:import --full --token=hunter2')": "feed:import",
    "command('mail:send')": "mail:send",
    "command('mail:send', ['eu', '--full', '--token' => 'hunter2'])": "mail:send eu --full",
    "command('mail:send us --api-key hunter2 ' . date('Y-m-d'))": "mail:send us",
    "command('mail:send customer12 sk_live_4eC39HqLyjW -p hunter2')": "mail:send customer12",
    "command('stock:sync')->name('ignored')": "stock:sync (0 0 30 2 *)",
    "command('stock:sync')": "stock:sync (0 0 30 2 *) #2",
    "call(fn () => 1)->name('Tidy up')": "Tidy up",
    "call(fn () => 1)": "closure (0 0 30 2 *)",
    "call(fn () => 2)": "closure (0 0 30 2 *) #2",
    "call('App\\Kernel@work')": "Kernel@work",
    "call([new App\\SendDigest, 'handle'])": "SendDigest@handle",
    "job(new App\\SendDigest)": "SendDigest",
    "exec('cd /srv/releases/42 && KEY=hunter2 /usr/bin/node bin/ship.js --now')": "ship.js",
    "exec('curl https://example.com/hunter2')": "curl",
    "exec('rsync -a a b')->name('mirror')": "mirror",
    "call(fn () => 1)->name(str_repeat('a', 200))": "a" * 91 + "-599af058",
}


def test_tasks_have_names_that_a_person_knows_and_no_secret(shop):
    _, reports = dispatch(shop, "".join(f"$schedule->{task}->cron('0 0 30 2 *');" for task in NAMES))
    assert list(reports.declared()) == list(NAMES.values())


def test_a_task_keeps_its_name_when_others_come_and_go(shop):
    def names_of(*tasks):
        return list(
            dispatch(shop, "".join(f"$schedule->{task}->cron('0 0 30 2 *');\n" for task in tasks))[1].declared()
        )

    one, two, three = (f"call(fn () => {number})" for number in (1, 2, 3))
    europe, america, closure = "command('mail:send eu')", "command('mail:send us')", "closure (0 0 30 2 *)"
    assert names_of(one, two, europe, america) == [closure, f"{closure} #2", "mail:send eu", "mail:send us"]
    assert names_of(three, two, one, europe) == [f"{closure} #3", f"{closure} #2", closure, "mail:send eu"]
    assert names_of(three, "call(fn () => 'mended')", one) == [f"{closure} #3", f"{closure} #2", closure]


def test_due_times_are_laravels_own_also_from_the_cache(shop):
    schedule = """
        $schedule->exec('last')->cron('0 0 L * *')->timezone('Europe/Berlin');
        $schedule->exec('either')->cron('0 0 */2 * 1');
        $schedule->exec('skipped')->dailyAt('02:30')->timezone(new DateTimeZone('Europe/Berlin'));
        $schedule->exec('never')->cron('0 0 30 2 *');
        $schedule->exec('true')->everyFiveMinutes()->onOneServer();
    """
    for now, due, following in (("12:04:59", None, "12:05"), ("12:05:01", "12:05", "12:10"), ("12:06", None, "12:10")):
        tasks = dispatch(shop, schedule, at=f"2027-03-27 {now}")[1].declared()
        assert {name: task.get("next") for name, task in tasks.items()} == {
            "last": epoch("2027-03-30T22:00Z"),
            "either": epoch("2027-03-29T00:00Z"),
            "skipped": epoch("2027-03-29T00:30Z"),  # Berlin has no 02:30 on the 28th, and Laravel runs nothing.
            "never": None,
            "true": epoch(f"2027-03-27T{following}Z"),
        }
        assert tasks["true"].get("due") == (due and epoch(f"2027-03-27T{due}Z"))
    assert tasks["true"]["one_server"]


def test_each_way_of_holding_a_task_back_is_told_apart(shop):
    schedule = """
        $taken = fn ($event) => $schedule->serverShouldRun($event, now());
        $taken($schedule->exec('first')->onOneServer());
        $schedule->exec('unwanted')->when(false)->onOneServer();
        $schedule->exec('local')->environments('local');
        ($event = $schedule->exec('locked')->withoutOverlapping())->mutex->create($event);
        $raced = $schedule->exec('raced')->withoutOverlapping();
        $raced->skip(fn () => !$raced->mutex->create($raced));
        $schedule->exec('true')->evenInMaintenanceMode();
        $taken($schedule->exec('last')->onOneServer());
    """
    _, reports = dispatch(shop, schedule, at="2027-01-01 12:00")
    assert reports.skips() == {
        "first": "other_server",
        "last": "other_server",
        "unwanted": "condition",
        "local": "condition",
        "locked": "mutex",
        "raced": "mutex",
    }
    assert list(reports.runs()) == ["true"]

    shop.artisan("down")
    _, reports = dispatch(shop, schedule)
    assert reports.skips() == dict.fromkeys(["first", "unwanted", "locked", "raced", "last"], "maintenance") | {
        "local": "condition"
    }
    assert list(reports.runs()) == ["true"]


BUSY = """
    $note = fn ($text) => file_put_contents(base_path('notes'), "$text\\n", FILE_APPEND);
    $look = fn ($event) => fn () => $note(json_encode([$event->output, $event->shouldAppendOutput, $event->exitCode,
        getenv('PHP_BINARY'), $_ENV, error_get_last()]));
    $event = $schedule->exec('sh -c "echo refused; exit 3"')->name('fails');
    $event->before($look($event))->after($look($event));
    $schedule->exec('echo kept')->appendOutputTo('storage/own.log')->onSuccess(fn () => $note('succeeded'));
    ($event = $schedule->call($work('throws')))->name('throws')->onFailure(fn () => $note('failed'));
    $schedule->call(fn () => false)->name('declines');
    $schedule->job(new App\\SendDigest);
    $schedule->call($look($event))->name('looks');
    $schedule->exec('sh -c "until [ -e go ]; do sleep 0.05; done; printenv PHP_BINARY; echo late; exit 4"')
        ->name('later')->runInBackground()->withoutOverlapping()->onFailure(fn () => $note('failed later'));
"""


def test_every_kind_of_task_has_its_outcome_and_the_application_sees_no_change(shop):
    def traces(result):
        (shop.folder / "go").touch()
        notes, log = shop.folder / "notes", shop.folder / "storage/own.log"
        wait_for(lambda: "later" in notes.read_text() and not [*shop.folder.glob("storage/cache/*/*/*")])
        found = result.returncode, re.sub(r"\[20.*?\]", "", result.stdout), result.stderr, log.read_text()
        found += (notes.read_text(),)
        for path in (notes, shop.folder / "go"):
            path.unlink()
        return found

    shop.switch("throws", "throw")
    (shop.folder / "storage/own.log").write_text("earlier\n")
    without = traces(dispatch(shop, BUSY, env={"CRONWARD_TASKS": ""})[0])
    (shop.folder / "storage/own.log").write_text("earlier\n")
    result, reports = dispatch(shop, BUSY)
    assert "later" not in reports.runs()
    assert traces(result) == without

    runs = wait_for(lambda: "later" in reports.runs() and reports.runs())
    printed = {name: Path(runs[name]["output_file"]).read_text() for name in ("fails", "throws", "later")}
    assert printed == {"fails": "refused\n", "throws": "working on throws\n", "later": "late\n"}
    assert [runs[name]["exit_code"] for name in ("fails", "echo", "later")] == [3, 0, 4]
    assert (runs["echo"]["output_file"], runs["echo"]["output_offset"]) == (f"{shop.folder}/storage/own.log", 8)
    assert runs["throws"]["error"].startswith(f"No connection for throws (RuntimeException at {shop.folder}/app/")
    assert runs["declines"]["error"] == "it returned false"
    assert [name for name, run in runs.items() if run.get("dispatched")] == ["SendDigest"]


def test_output_stays_discarded_where_there_is_little_room(shop, tmp_path):
    need_root()
    (small := tmp_path / "small").mkdir()
    mounted = f'mount -t tmpfs -o size=1m none {small} && exec {shop.php} "$@"'
    options = ["--mount", "sh", "-c", mounted, "sh"]
    shop.set_schedule("$schedule->exec('(seq 500000 && touch whole)');")
    (wrapper := tmp_path / "php").write_text(f'#!/bin/sh\nexec {shlex.join([need("unshare"), *options])} "$@"')
    wrapper.chmod(0o755)
    shop.php = str(wrapper)
    reported(shop, "Laravel", "artisan", "schedule:run", env={"CRONWARD_TASKS": f"{small}/tasks"})
    assert (shop.folder / "whole").exists()


@pytest.mark.parametrize(
    ("mode", "error"),
    [("die", r"Gave up on tidy \(it ended the whole run"), ("exhaust", r"Allowed memory size .* \(fatal error at ")],
)
def test_a_closure_that_takes_the_dispatcher_down_is_blamed(shop, mode, error):
    shop.switch("tidy", mode)
    _, reports = dispatch(shop, "$schedule->call($work('tidy'))->name('tidy'); $schedule->exec('true')->onOneServer();")
    [run] = reports.runs().values()
    assert re.match(error, run["error"])
    assert run["ends_dispatcher"]
    assert not reports.skips()


def test_a_schedule_that_loads_only_in_part_is_not_declared(shop):
    result, reports = dispatch(shop, "$schedule->exec('true'); throw new Exception('half');")
    assert (result.returncode, reports.lines()) == (1, [])


def test_a_background_task_still_runs_where_its_end_cannot_be_learned(shop):
    schedule = "$schedule->exec('true')->runInBackground()->after(fn () => touch(base_path('finished')));"
    _, reports = dispatch(shop, schedule, php_options=["-d", "disable_functions=putenv"])
    assert reports.runs()["true"]["dispatched"]
    wait_for((shop.folder / "finished").exists)


@pytest.mark.parametrize("function", ["json_encode", "ob_start"])
def test_a_disabled_function_stops_no_task(shop, function):
    schedule = "$schedule->call($work('tidy'))->name('tidy');"
    result, _ = dispatch(shop, schedule, php_options=["-d", f"disable_functions={function}"])
    without, _ = dispatch(
        shop, schedule, php_options=["-d", f"disable_functions={function}"], env={"CRONWARD_TASKS": ""}
    )
    assert (result.returncode, result.stdout[28:]) == (without.returncode, without.stdout[28:])
    assert shop.worked() == ["tidy", "tidy"]


@pytest.mark.parametrize(
    ("profile", "jobs"),
    [("set -eu; A=1", ["shop", "shop/feed:import"]), ('php() { echo "$@" > given; command php "$@"; }', ["shop"])],
)
def test_after_a_profile_tasks_are_seen_unless_php_has_become_something_else(shop, cronward, profile, jobs):
    shop.set_schedule("$schedule->command('feed:import');")
    (shop.folder / "profile").write_text(profile)
    line = f"cd {shop.folder} && . ./profile && php artisan schedule:run 2>&1 | cat >> /dev/null"
    assert cronward("run", "shop", "--", "sh", "-c", line).returncode == 0
    assert [item["job"] for item in json.loads(cronward("status", "--json").stdout)] == jobs
    assert shop.worked() == ["feed:import"]
    if jobs == ["shop"]:
        assert (shop.folder / "given").read_text() == "-d cronward.probe=off artisan schedule:run\n"
