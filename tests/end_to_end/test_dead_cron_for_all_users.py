from tests.support.clock import set_to
from tests.support.realcron import RealCron

CONFIG = "[defaults]\nalert-command = 'echo \"$(id -un): $CRONWARD_TITLE\" >> /run/out/alerts'\n"


def test_any_users_run_shows_that_cron_lives(tmp_path, installed_wheel):
    with RealCron(tmp_path) as cron:
        cron.write("/etc/cronward/config.toml", CONFIG)
        cron.shell("install -m 666 /dev/null /run/out/alerts")

        def at(when, *words, **options):
            cron.run(installed_wheel, *words, env=set_to(f"2027-01-04T{when}:02Z"), **options)
            return (cron.out / "alerts").read_text().splitlines()

        for user in ("root", "www-data"):
            at("00:00", "run", "j", "--schedule", "*/5 * * * *", "--grace", "1m", "--", "true", user=user)
        told = at("00:08", "watch", "--all-users")
        assert [(line.split(":")[0], "is silent: 1 job" in line) for line in told] == [
            ("www-data", True),
            ("root", True),
        ]
        at("00:10", "run", "j", "--schedule", "*/5 * * * *", "--grace", "1m", "--", "true")
        assert ["recovered: 1 job" in line for line in at("00:11", "watch", "--all-users")[2:]] == [True, True]
