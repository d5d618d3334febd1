"""What the commands about jobs share: their catalog, and how they show things to a person."""

import argparse
import sys
import time
from collections.abc import Iterable, Sequence

from cronward.cli.arguments import place_flags
from cronward.core.text import printable
from cronward.core.times import iso
from cronward.jobs.catalog import Catalog

# A mark as well as a colour, so that nothing depends on colour alone.
OUTCOME_MARKS = {
    "success": ("+", "green"),
    "skipped": ("-", "dim"),
    "running": (">", "cyan"),
    "failed": ("F", "bold red"),
    "timeout": ("T", "bold red"),
    "crashed": ("C", "bold red"),
    "interrupted": ("I", "yellow"),
}
Cell = str | list[tuple[str, str]]  # plain, or pieces of text with their styles


def warn(message: str) -> None:
    print(f"cronward: {printable(message)}", file=sys.stderr)


def open_catalog(arguments: argparse.Namespace) -> Catalog:
    """A config that cannot be read may name another state directory, so it is never passed over in silence."""
    catalog = Catalog(place_flags(arguments), warn)
    for problem in catalog.config_problems:
        warn(problem)
    return catalog


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at))


def iso_or_none(at: float | None) -> str | None:
    return None if at is None else iso(at)


def print_table(headings: Sequence[str], rows: Iterable[tuple[Sequence[Cell], str]]) -> None:
    """Each row has its cells, and a note that goes under it at full width, so that a reason is never cut."""
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    table = [([Text(heading, "bold") for heading in headings], "")]
    table += [([Text(c) if isinstance(c, str) else Text.assemble(*c) for c in cells], note) for cells, note in rows]
    widths = [max(cells[column].cell_len for cells, _ in table) for column in range(len(headings))]
    lines = []
    for cells, note in table:
        for cell, width in zip(cells[:-1], widths, strict=False):
            cell.append(" " * (width - cell.cell_len))
        lines.append(Text("  ").join(cells))
        lines += [Text(f"  {line}", "dim") for line in printable(note).splitlines()]
    console.print(Text("\n").join(lines))
