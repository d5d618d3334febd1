"""Reads the monitor's dashboard over plain HTTP, as a browser with no JavaScript does."""

import html
import re

from tests.support.monitor import Client


class Reader(Client):
    def __init__(self, monitor, **options):
        super().__init__(monitor.url, **options)
        self.password = monitor.password

    def log_in(self, password=None, **fields):
        return self.submit("/login", password=password or self.password, **fields)

    def submit(self, action, page=None, **fields):
        """Post a form with the token of its page."""
        return self.post(action, data={"csrf_token": csrf_token(self.get(page or action)), **fields})

    def read(self, path):
        """What a page says, as one line."""
        response = self.get(path)
        assert response.status_code == 200, response.text
        return text_of(response)

    def names(self, **query):
        """The checks on a page of the list, in order."""
        response = self.get("/", params=query)
        assert response.status_code == 200, response.text
        return [html.unescape(name) for name in re.findall(r'<a class="name"[^>]*>(.*?)</a>', response.text)]

    def page_of(self, name):
        page = self.get("/", params={"q": name}).text
        return re.search(r'<a class="name" href="(.*?)"', page)[1]


def csrf_token(response):
    return re.search(r'name="csrf_token" value="(.*?)"', response.text)[1]


def text_of(response):
    main = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"</?(time|strong|code)\b[^>]*>|(<[^>]*>)", _gap, main)).split())


def _gap(tag):
    return " " if tag[2] else ""
