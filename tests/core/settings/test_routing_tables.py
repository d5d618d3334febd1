import pytest

from cronward.core.routing import ChannelTable, Window, hears
from cronward.core.settings.config import parse_config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.remembered import Remembered
from cronward.core.settings.resolve import resolve
from cronward.jobs.reporting.addressing import channels_of, every_channel, routing_problems

OPS = '[channels.ops]\nurl = "json://ops/s3cret"\n'
ACME = '[channels.acme]\nurl = "json://acme/s3cret"\n'
GOOD = f'{OPS}{ACME}tags = ["acme"]\n'
WINDOW = '[maintenance.w]\nschedule = "0 3 * * sun"\nduration = "1h"\n'


def configs(*texts):
    return [parse_config(text, f"/etc/{number}.toml") for number, text in enumerate(texts)]


def resolved(text, *options):
    return resolve("j", configs(text), parse_run_line(["j", *options]).flags)


def names(settings):
    return [channel.label for channel in channels_of(settings)]


@pytest.mark.parametrize(
    ("more", "options", "expected"),
    [
        ("", [], ["ops"]),
        ("", ["--tag", "acme"], ["ops", "acme"]),
        ("", ["--tag", "prod, ACME"], ["ops", "acme"]),
        ("", ["--tag", "acme-2", "--tag", "acm"], ["ops"]),
        ('[jobs.j]\ntag = "acme"', ["--tag", "prod"], ["ops", "acme"]),
        ('[jobs.j]\ntags = ["acme"]', [], ["ops", "acme"]),
        ('[jobs.other]\ntag = "acme"', [], ["ops"]),
        ('[defaults]\ntag = "acme"\n[jobs.j]\ntag = false', [], ["ops"]),
        ('[defaults]\nalert = "json://ops/s3cret"', [], ["ops"]),
    ],
)
def test_which_channels_hear_of_a_job(more, options, expected):
    settings, problems = resolved(GOOD + more, *options)
    assert (names(settings), problems) == (expected, [])


def test_two_tables_with_one_url_are_one_channel():
    settings, _ = resolved(f'{ACME}tags = "a"\n{ACME.replace("channels.acme", "channels.b")}tags = "b"', "--tag", "b")
    assert names(settings) == ["b"]
    assert [channel.tags for channel in every_channel(settings)] == [("a", "b")]


def test_the_users_table_replaces_the_systems():
    settings, _ = resolve("j", configs(GOOD, '[Channels.ops]\nCOMMAND = "cat"'))
    assert settings.named_channels == [ChannelTable("ops", "cat", True)]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (f"{ACME}tags = [acme]", "not valid TOML"),
        (f'{ACME}tags = [\n"acme"\n"b",\n]', "not valid TOML"),
        (f"{ACME}tags = “acme”", "typographic"),
        (f'{ACME}tgas = ["acme"]', "Did you mean tags?"),
        (f"{ACME}tags = []", "list is empty"),
        (f'{ACME}tags = ","', "list is empty"),
        (f"{ACME}tags = [1]", "takes text"),
        (f"{ACME}tags = false", "takes text"),
        (f'{ACME}tags = "json://x/s3cret"', "URL does not belong"),
        (f'{ACME}command = "cat"', "either"),
        ("[channels.acme]", "either"),
        ('[channels.acme]\nurl = "me@example.com"', "mailtos://"),
        ('[channels.acme]\nurl = "json://a/s3cret json://b/"', "one URL"),
        ('[channels.acme.com]\nurl = "json://a/s3cret"', "needs quotes"),
        ('[channels]\nacme = "json://a/s3cret"', "[channels.NAME]"),
        ('[maintenance.w]\nschedule = "0 3 * * sun"', "needs a duration"),
        (WINDOW.replace("sun", "sunn"), "schedule: "),
        (WINDOW.replace("0 3 * * sun", "@reboot"), "no time"),
        (WINDOW.replace("1h", "40d"), "at most"),
        (f"{WINDOW}tags = [prod]", "not valid TOML"),
        (f'{WINDOW}hosts = ["web*"]', "whole host names"),
    ],
)
def test_a_table_with_a_mistake_is_left_out_and_stops_nothing_else(table, said):
    settings, problems = resolved(f"{table}\n{OPS}")
    assert (names(settings), problems, settings.routing.windows) == (["ops"], [], ())
    (problem,) = routing_problems(settings.routing)
    assert said in problem
    assert "s3cret" not in problem


def test_an_unknown_zone_is_named():
    (problem,) = routing_problems(resolved(f'{WINDOW}cron-tz = "Berlin"').settings.routing)
    assert "Europe/Berlin" in problem


@pytest.mark.parametrize(
    "broken",
    [f"{OPS}{ACME}tags = [acme]", f'{OPS}[channels.acme\nurl = "json://acme/s3cret"', "= nonsense", f"x = 1\n{GOOD}"],
)
@pytest.mark.parametrize(("options", "expected"), [([], {"ops"}), (["--tag", "acme"], {"ops", "acme"})])
def test_when_the_config_breaks_the_channels_keep_their_last_tags(broken, options, expected):
    flags = [parse_run_line(["j", *options]).flags]
    stored = Remembered.of(resolved(GOOD + WINDOW, *options).settings, flags, "/").to_json()
    remembered = Remembered.from_json(stored)
    faulty, problems = resolved(broken, *options)
    in_a_run = remembered.complete(faulty) if problems else remembered.mend_channels(faulty)
    for settings in (in_a_run, remembered.current("j", configs(broken))):
        assert set(names(settings)) == expected
        assert not settings.routing.windows


def test_a_channel_that_was_given_tags_does_not_come_back_without_them():
    remembered = Remembered.of(resolved('[defaults]\nalert = "json://acme/s3cret"').settings, [], "/")
    faulty, problems = resolved(f'x = 1\n{ACME}tags = "acme"')
    assert problems
    assert names(remembered.complete(faulty)) == []


def test_what_concerns_no_job_reaches_only_channels_without_tags():
    assert (hears((), ()), hears(("acme",), ())) == (True, False)


@pytest.mark.parametrize(
    ("tags", "host", "covered"),
    [(["prod"], "web1", True), ([], "DB1.example.com", True), ([], "db10", False), (["production"], "", False)],
)
def test_a_window_covers_by_tag_or_by_host(tags, host, covered):
    assert Window("w", "", 1, tags=["prod"], hosts=["db1"]).covers(tags, host) == covered
    assert Window("w", "", 1).covers(tags, host)
