"""An ordinary crontab whose jobs all hide their failures, adopted as it is, under the real daemon."""

import gzip

from tests.support.command import CRONWARD
from tests.support.realcron import RealCron
from tests.support.receivers import Receiver
from tests.support.servers import PASSWORD, USER, MariaDB
from tests.support.system import need

# One job a minute, since alerts that wait at the same moment may be sent as one digest.
CRONTAB = """\
MAILTO=""
0-59/4 * * * * mysqldump --defaults-file=/var/www/shop/my.cnf app | gzip > /run/out/shop.sql.gz
1-59/4 * * * * /usr/bin/php /var/www/shop/prices.php
2-59/4 * * * * curl -s {site}/tasks/newsletter > /dev/null
3-59/4 * * * * cd /var/www/shop && php orders.php >/dev/null 2>&1
"""
# Each talks to the database only as far as its greeting.
PRICES = """<?php
$link = @fsockopen('127.0.0.1', {port}) or die("Could not connect to the price database\\n");
echo "Updated 12 prices, 0 failed\\n";
"""
ORDERS = """<?php
if (!@fsockopen('127.0.0.1', {port}, $code, $why)) throw new RuntimeException("Order database: $why");
echo "Synced 42 orders\\n";
"""
CAUSES = [
    "Can't connect to",
    "Could not connect to the price database",
    "HTTP 503",
    "Order database: Connection refused",
]


def test_each_job_alerts_once_with_its_cause_and_recovers_once(tmp_path, webhook):
    for program in ("mysqldump", "php", "curl"):
        need(program)
    with MariaDB() as database, Receiver() as site, RealCron(tmp_path) as cron:
        login = f"[client]\nhost=127.0.0.1\nport={database.port}\nuser={USER}\npassword={PASSWORD}\n"
        cron.write("/var/www/shop/my.cnf", login)
        cron.write("/var/www/shop/prices.php", PRICES.format(port=database.port))
        cron.write("/var/www/shop/orders.php", ORDERS.format(port=database.port))
        cron.write("/etc/cronward/config.toml", f'[defaults]\nalert = "{webhook.url}"\n')
        cron.set_crontab(CRONTAB.format(site=site.address))
        assert "4 lines wrapped" in cron.shell(f"{CRONWARD} adopt --write")
        cron.start_daemon()
        cron.advance(minutes=4)
        assert webhook.titles == []

        database.stop()
        site.mode = "down"
        cron.advance(minutes=8)
        assert [sum(cause in title for title in webhook.titles) for cause in CAUSES] == [1, 1, 1, 1], webhook.titles
        assert len(webhook.titles) == 4

        database.start()
        site.mode = "up"
        cron.advance(minutes=8)
        assert [alert["type"] for alert in webhook.alerts] == ["failure"] * 4 + ["success"] * 4
        assert len(set(webhook.titles[4:])) == 4
        assert b"Dump completed" in gzip.decompress((cron.out / "shop.sql.gz").read_bytes())
