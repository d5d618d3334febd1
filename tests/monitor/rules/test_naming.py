import pytest

from cronward.core.alerts.ping import Details, slug
from cronward.monitor.rules.naming import name_in, news_of
from cronward.monitor.storage.check_transaction import new_check


def named(job, user, details, name=None):
    own = "--".join(map(slug, ("web9.example.com", user, job)))
    check = new_check({"slug": own, "name": name or name_in(own)}, 0.0)
    found = {"name": check.name} | news_of(check, details)
    return found["name"], found["user"]


@pytest.mark.parametrize("job", ["wp-cron", "example.com-backup", "feed:import", "Backup", "www.shop.co.uk-sync"])
@pytest.mark.parametrize("user", ["www-data", "jane.doe"])
def test_a_released_hosts_slug_tells_the_name_and_the_user(job, user):
    assert named(job, user, Details(host="web9")) == (job, user)


def test_a_name_that_cannot_be_guessed_comes_from_the_ping():
    assert named("syncCRM", "www", Details(host="web9")) == (slug("syncCRM"), "www")
    assert named("syncCRM", "AD\\bob", Details(host="web9", job="syncCRM", user="AD\\bob")) == ("syncCRM", "AD\\bob")


def test_a_name_that_a_person_gave_stays():
    assert named("a.b", "www", Details(host="web9", job="a.b"), name="Nightly") == ("Nightly", "www")
