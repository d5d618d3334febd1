import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.settings.config import parse_config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.layers import environment_layer
from cronward.core.settings.options import FLAGS
from cronward.core.settings.resolve import resolve
from cronward.core.times import format_duration, parse_duration

CLEAN = '[defaults]\nkill-after = "5s"\n\n[jobs.j]\ncommand = ["echo", "ran"]\ntimeout = "1m"\n'


def settle(config="", *flags, job="j", **environment):
    line = parse_run_line([job, *flags])
    return resolve(job, [parse_config(config, "config.toml")], environment_layer(environment), line.flags)


@pytest.mark.parametrize(("text", "seconds"), {"90": 90, "0.5s": 0.5, "5m": 300, "1h30m": 5400, "2D": 172800}.items())
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "m", "-5", "5ms", "1e9", "nan", "inf", "5m5m", "30m1h", "1h30", "\u0665", "9" * 60]
)
def test_what_is_no_duration(text):
    with pytest.raises(CronwardError):
        parse_duration(text)


@given(st.integers(0, 999), st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_units_add_up(days, hours, minutes, seconds):
    assert parse_duration(f"{days}d{hours}h{minutes}m{seconds}s") == ((days * 24 + hours) * 60 + minutes) * 60 + seconds


@given(st.floats(0, 1e8))
def test_formatted_duration_reads_back_nearly(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.006)


@given(st.lists(st.sampled_from([*FLAGS, "--", "j", "5m", "="]) | st.text(max_size=12), max_size=8))
def test_any_command_line_gives_a_job_or_a_problem(words):
    line = parse_run_line(words)
    assert line.job or line.flags.problems


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text("[]=\"'.\n\\{},#j0 ", max_size=4))
def test_damaged_config_is_never_taken_for_a_sound_one(at, cut, inserted):
    import tomllib

    text = CLEAN[:at] + inserted + CLEAN[at + cut :]
    config = parse_config(text, "config.toml")
    problems = [problem for job in ("", *config.tables) for problem in resolve(job, [config]).problems]
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        assert problems


def test_precedence_and_channels_adding_up():
    config = """
        [defaults]
        timeout = "1h"
        retries = 2
        monitor = "https://default"
        alert = "json://default"
        heartbeat = "https://default"
        [jobs.j]
        retries = 3
        timeout = false
        monitor = "https://job"
        alert = ["json://job"]
        heartbeat = "https://job"
    """
    settings, problems = settle(
        config, "--alert", "json://flag", CRONWARD_ALERT="json://env", CRONWARD_MONITOR="https://env"
    )
    assert problems == []
    assert (settings.timeout, settings.retries, settings.monitor) == (None, 3, "https://env")
    assert settings.alert == ("json://default", "json://job", "json://env", "json://flag")
    assert settings.heartbeat == ("https://job",)
    assert settle(config, "--monitor=https://flag", CRONWARD_MONITOR="https://env").settings.monitor == "https://flag"
    assert settle('[defaults]\nalert = "json://a"\n[jobs.j]\nalert = false').settings.alert == ()


@pytest.mark.parametrize("between", [" ", ",", ", "])
def test_urls_in_one_string_are_several(between):
    urls = ("mailto://h?to=a@example.com,b@example.com", "json://b/y?next=https://c")
    assert settle(f"[defaults]\nalert = '{between.join(urls)}'").settings.alert == urls
    assert settle(CRONWARD_ALERT=between.join(urls)).settings.alert == urls


def test_higher_layer_replaces_a_rival():
    assert settle('[jobs.j]\nshell = "a"', "--", "b").settings.argv == ("b",)
    assert settle('[defaults]\nlock = "redis://h"\nlock-key = "k"', "--no-lock").settings.shared_key is None


@pytest.mark.parametrize(
    ("config", "flags", "said"),
    [
        ("", ["--timout", "5m"], "Unknown option --timout on the command line. Did you mean --timeout?"),
        ("", ["--time", "5m"], "Unknown option --time"),
        ("", ["\N{EN DASH}quiet"], "Did you mean --quiet?"),
        ("", ["--timeout", "5 mins"], "--timeout on the command line: '5 mins' is not a duration. Did you mean 5m?"),
        ("", ["--timeout", "0"], "too short"),
        ("", ["--timeout", "--quiet"], "needs a value"),
        ("", ["php", "sync.php"], "Put -- before"),
        ("", ["--leftovers", "kil"], "Did you mean kill?"),
        ("", ["--fail-on-output", "("], "not a regular expression"),
        ("", ["--shell", "a", "--", "b"], "Keep one"),
        ("", ["--no-lock", "--lock-file", "x"], "Keep one"),
        ("", ["--lock", "redis://h"], "--lock needs --lock-key"),
        ("", ["--lock-key", "shop/{job}"], "--lock-key needs --lock"),
        ("", ["--catch-up", "1h"], "needs --schedule"),
        ("[jobs.j]\ntimout = 5", [], "Unknown key 'timout' in [jobs.j] of config.toml. Did you mean timeout?"),
        ("[defaults]\nstate-dir = '~/records'", [], "Write the full path"),
        ("[jobs.j]\nlock-file = 'lock'", [], "Write the full path"),
        ('[jobs.j]\nfail-on-output = "\\bERROR"', [], "single quotes"),
        ('[jobs.j]\nfail-on-output = "\\d"\n', [], "single quotes"),
        ("[jobs.j]\nquiet = True\n", [], "lower case"),
        ("[jobs.j]\ntz = \u201cUTC\u201d\n", [], "U+201C"),
        ("[jobs.j]\nquiet = true\nquiet = true\n", [], "given twice"),
        ("[jobs.j]\ntimeout = 'never'", [], "leave it out"),
        ("[jobs.j]\ncommand = 'A=1 php x.php'", [], "needs a shell"),
        ("[jobs.j]\ncommand = 'php x.php # nightly'", [], "needs a shell"),
        ("[jobs.defaults]\ntimeout = 5", [], "Write [defaults]"),
        ("[defaults]\ntrial = true", [], "turn off every alert"),
        ("[job.j]\ntimeout = 5", [], "Did you mean jobs?"),
        ("timeout = 5", [], "outside any table"),
        ("[jobs.j]\nquiet = 'false'", [], "true or false"),
        ("[jobs.j]\ntimeout = true", [], "not a duration"),
        ("[jobs.j]\ncommand = 'a > b'", [], "needs a shell"),
        ("[jobs.j]\ntimeout = 5m\n", [], "line 2"),
    ],
)
def test_mistake_names_its_place_and_the_remedy(config, flags, said):
    assert said in settle(config, *flags).problems[0]


@pytest.mark.parametrize(
    "flags", [["--alrt", "slack://hunter2"], ["--alrt=slack://hunter2"], ["slack://hunter2"], ["--env", "hunter2"]]
)
def test_mistake_shows_no_secret(flags):
    problems = settle("", *flags).problems
    assert problems
    assert "hunter2" not in " ".join(problems)


@pytest.mark.parametrize("mistake", ["timout = 5", "timeout = 5m", 'shell = "unclosed', "env = [\n'A=1',\nB\n]"])
def test_mistake_in_one_job_fails_that_job_alone_and_spares_its_channel(mistake):
    config = f"[jobs.x]\n{mistake}\nalert = 'json://x'\n{CLEAN}"
    assert settle(config, job="x").problems
    assert settle(config, job="x").settings.alert == ("json://x",)
    assert settle(config).problems == []
    assert settle(config).settings.given == settle(CLEAN).settings.given


def test_dotted_name_without_quotes_is_not_silently_unconfigured():
    assert '[jobs."a.b"]' in settle("[jobs.a.b]\ntimeout = 5", job="a.b").problems[0]


def test_config_as_windows_saves_it(cronward):
    typed = CLEAN.replace("[jobs", "[Jobs").replace("kill-after", "Kill_After").replace("\n", "\r\n\r\n")
    cronward.config.write_bytes(b"\xef\xbb\xbf" + typed.encode())
    assert cronward("run", "j").stdout == "ran\n"
    cronward.config.write_text(CLEAN, encoding="utf-16")
    assert "not UTF-8" in cronward("run", "j").stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--timout", "5m", "--", "true"],
        ["--config", "gone.toml", "--", "true"],
        ["--", "cd", "/tmp"],
        ["--", ""],
        [],
        ["--cwd", "gone", "--", "true"],
    ],
)
def test_mistake_is_a_failed_run_recorded_and_logged(cronward, words):
    assert cronward("run", "j", *words).returncode == 125
    assert (cronward.last("j")["outcome"], cronward.last("j")["exit_code"]) == ("failed", 125)
    assert "[ERROR] [j] Run failed:" in cronward.log()


@pytest.mark.parametrize("name", ["../escape", "a/b", "..", "", "a b", "a\nb", "x" * 101])
def test_name_cannot_escape_the_state_directory(cronward, tmp_path, name):
    assert cronward("run", name, "--", "touch", "ran").returncode == 125
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.toml", "state"]
    assert [path.name for path in (cronward.state / "jobs").iterdir()] == ["_unnamed"]
