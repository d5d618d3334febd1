import pytest

from cronward.crontab.analysis.wrapped_jobs import wrapped_jobs
from cronward.crontab.machine.config_access import places_by_user
from cronward.crontab.syntax.parser import parse_crontab


@pytest.mark.parametrize(
    ("start", "options", "place"),
    [
        ("", "--state-dir records", ("/root/records", "")),
        ("cd /srv/shop &&", "--state-dir var --config a.toml", ("/srv/shop/var", "/srv/shop/a.toml")),
        ("CRONWARD_STATE_DIR=/srv/records nice", "", ("/srv/records", "")),
        ("cd $(cat /etc/release) &&", "--state-dir /srv/records", ("/srv/records", "")),
        ("cd $(cat /etc/release) &&", "--state-dir records", None),
        ("sudo -u www-data", "--config /var/www/a.toml", None),
        ("nice /usr/bin/doas -u www-data", "--state-dir /var/www/records", None),
        ("", "", None),
    ],
)
def test_the_places_that_roots_watch_takes_from_a_line(start, options, place):
    crontab = parse_crontab(f"0 1 * * * {start} cronward run j {options} -- sudo true\n".encode())
    [job] = wrapped_jobs(crontab, "root")
    assert places_by_user([job]) == ({0: [place]} if place else {})
