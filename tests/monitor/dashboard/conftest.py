"""Starting a monitor takes seconds, so the tests share one for each database, and each test finds it empty."""

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import delete, update

from cronward.monitor.storage import schema
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor
from tests.support.receivers import Webhook
from tests.support.system import need

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def _serve(folder, database):
    with Webhook() as hook, Monitor(folder, database, alerts=[hook.url]) as monitor, Reader(monitor) as reader:
        assert reader.log_in().status_code == 303
        monitor.hook, monitor.reader = hook, reader
        yield monitor


def _emptied(monitor):
    monitor.hook.mode = "up"
    for table in (schema.checks, schema.alerts, schema.login_attempts, schema.accounts, schema.audit):
        monitor.sql(delete(table))
    monitor.sql(update(schema.server).values(n_checks=0))
    return monitor


@pytest.fixture(scope="session")
def on_sqlite(tmp_path_factory):
    yield from _serve(tmp_path_factory.mktemp("dashboard"), None)


@pytest.fixture(scope="session")
def on_postgresql(tmp_path_factory, postgres):
    yield from _serve(tmp_path_factory.mktemp("dashboard"), postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def monitor(request):
    return _emptied(request.getfixturevalue(f"on_{request.param}"))


@pytest.fixture
def reader(monitor):
    return monitor.reader


@pytest.fixture
def site(on_sqlite):
    """A monitor for tests to which the database makes no difference."""
    return _emptied(on_sqlite)


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium-headless-shell"), args=OFFLINE)


@pytest.fixture
def open_page(browser):
    """Opens a logged-in page. The test fails if its script throws, or it asks for anything from elsewhere."""
    contexts, problems = [], []

    def open_page(monitor, path="/", **options):
        context = browser.new_context(base_url=monitor.url, **options)
        contexts.append(context)
        cookies = monitor.reader.cookies.items()
        context.add_cookies([{"name": name, "value": value, "url": monitor.url} for name, value in cookies])
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message))
        page.on("request", lambda request: request.url.startswith(monitor.url) or problems.append(request.url))
        if options.get("java_script_enabled", True):
            page.clock.install()
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems
