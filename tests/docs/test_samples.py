"""Every command, config and link in the manual works as written."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from cronward.cli.main import EXAMPLES
from tests.docs.pages import PAGES, anchors, fences, name_of, tokens
from tests.docs.samples import block_problems, line_problems
from tests.support.command import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links(page):
    """Each relative link, as the file that it names and its anchor."""
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    for token in tokens(page):
        if token.type.startswith("html"):
            targets += re.findall(r'(?:href|src)="([^"]*)"', token.content)
    parts = [urlsplit(target) for target in targets if target]
    return [
        ((page.parent / unquote(part.path)).resolve() if part.path else page, unquote(part.fragment))
        for part in parts
        if not part.scheme
    ]


@each_page
def test_its_samples_parse(page):
    problems = [problem for language, text in fences(page) for problem in block_problems(language, text)]
    for token in tokens(page):
        if token.type == "code_inline" and "cronward " in token.content:
            problems += line_problems(token.content, is_fragment=True)
    assert problems == []


@each_page
def test_its_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and path.suffix == ".md" and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked_from_another():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert [name_of(path) for path in ROOT.glob("docs/**/*.*") if path not in linked] == []


def test_the_shipped_units_and_the_main_help_parse():
    units = [path.read_text() for path in ROOT.glob("src/cronward/units/*.service")]
    texts = [EXAMPLES, *units]
    assert units
    assert all("cronward " in text for text in texts)
    assert [problem for text in texts for problem in block_problems("", text)] == []


@pytest.mark.parametrize(
    ("language", "text", "found"),
    [
        ("sh", "sudo -u www-data cronward stauts", "no such command"),
        ("sh", "cronward history", "required"),
        ("sh", "cronward run x \\\n  --timeout soon -- true", "soon"),
        ("sh", "cronward run x --tz Europe/Berlim -- true", "Berlim"),
        ("sh", "docker exec web cronward status --jsn | jq", "--jsn"),
        ("sh", "sh -c 'cd /; cronward logs'", "required"),
        ("sh", "tee config.toml <<'END'\n[defaults]\ntimout = 5\nEND\n", "timout"),
        ("console", "$ cronward pause x --until 5m\n", "--until"),
        ("crontab", "61 * * * * /usr/local/bin/cronward run x -- true", "61"),
        ("crontab", "0 * * * * www-data /usr/local/bin/cronward run x true", "Put -- before"),
        ("crontab", "@daily /usr/local/bin/cronward run x -- date +%F", "at the %"),
        ("ini", "ExecStart=/usr/local/bin/cronward serve --port 80", "--port"),
        ("dockerfile", 'CMD ["cronward", "watch", "--every", "often"]', "often"),
        ("toml", '[jobs.x]\nlock = "redis://db"', "--lock-key"),
        ("toml", "timeout = 5m", "not valid TOML"),
        ("python", "@cronward.job('x', timout='5m')\ndef main(): ...", "timout"),
    ],
)
def test_a_faulty_sample_is_caught(language, text, found):
    assert found in " ".join(block_problems(language, text))


def test_a_fragment_may_be_incomplete_but_not_wrong():
    assert line_problems("cronward pause --for", is_fragment=True) == []
    assert line_problems("cronward pause --until", is_fragment=True) != []
