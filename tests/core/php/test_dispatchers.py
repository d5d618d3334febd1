import shlex

import pytest

from cronward.core.php.dispatchers import dispatcher_in


@pytest.mark.parametrize(
    ("line", "framework"),
    [
        ("php artisan schedule:run", "Laravel"),
        ("/usr/bin/php8.2 -d memory_limit=-1 -c /etc/php -f /srv/shop/artisan schedule:run --quiet", "Laravel"),
        ("php artisan --env production schedule:run", "Laravel"),
        ("./artisan --no-ansi schedule:run", "Laravel"),
        ("nice -n 5 flock -n /run/lock/shop php artisan schedule:run", "Laravel"),
        ("sh -c 'cd /srv/shop && php artisan schedule:run >> /dev/null 2>&1'", "Laravel"),
        ("bash -lc '$PHP artisan schedule:run || true'", "Laravel"),
        ("php -q /var/www/blog/wp-cron.php", "WordPress"),
        ("/usr/local/bin/wp --path=/var/www/blog cron event run --due-now", "WordPress"),
        ("php wp-cli.phar @live cron event run --all", "WordPress"),
        ("php /var/www/bin/magento cron:run", "Magento"),
        ("vendor/bin/drush -r /var/www/site cron", "Drupal"),
        ("sh -c 'cd /var/www/nextcloud && php -f cron.php'", "Nextcloud"),
        ("php /var/www/moodle/admin/cli/cron.php", "Moodle"),
        ("php bin/console messenger:consume scheduler_default --time-limit=55", "Symfony"),
        ("php artisan invoices:send", None),
        ("php artisan schedule:run --help", None),
        ("php artisan schedule:work", None),
        ("echo php artisan schedule:run", None),
        ("curl -s https://example.com/wp-cron.php", None),
        ("docker exec shop php artisan schedule:run", None),
        ("wp cron event list", None),
        ("php /var/www/shop/cron.php", None),
    ],
)
def test_a_dispatcher_is_known_by_its_command_line(line, framework):
    assert dispatcher_in(shlex.split(line)) == framework
