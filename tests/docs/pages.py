"""The manual's pages, read as Markdown."""

import re
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.command import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    """Every token, with each inline one followed by its parts."""
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fences(page):
    """Each block of code, as its language and text."""
    return [(token.info.strip(), token.content) for token in tokens(page) if token.type in ("fence", "code_block")]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = set()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(next(each for each in (slug, *(f"{slug}-{n}" for n in range(1, 100))) if each not in found))
    return found


def table_under(page, heading):
    """The first table after a heading, as each row's other cells by its first."""
    section = re.split(rf"(?m)^#+ {re.escape(heading)}\n", page.read_text())[1]
    rows = re.search(r"(?m)(^\|.*\n)+", section)[0].splitlines()[2:]
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    return {first.strip("`"): others for first, *others in cells}
