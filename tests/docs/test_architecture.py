"""What docs/architecture.md says of the source is true."""

import ast
import re
from collections import Counter

from tests.support.command import ROOT

SOURCE = ROOT / "src/cronward"
PAGE = (ROOT / "docs/architecture.md").read_text()


def nodes(pattern):
    return [node for path in SOURCE.glob(pattern) for node in ast.walk(ast.parse(path.read_text()))]


def test_each_path_that_it_names_exists():
    named = set(re.findall(r"`((?:[\w.]+/)+(?:[\w.]+\.\w+)?)`", PAGE))
    assert "core/settings/options.py" in named
    assert {path for path in named if not (SOURCE / path).exists() and not (ROOT / path).exists()} == set()


def test_no_two_classes_share_a_name():
    names = Counter(node.name for node in nodes("**/*.py") if isinstance(node, ast.ClassDef))
    assert names["Job"] == 1
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_core_opens_no_file_and_reads_no_clock():
    """The import contract cannot see these, since they need no forbidden module."""
    called = {ast.unparse(node.func).rpartition(".")[2] for node in nodes("core/**/*.py") if isinstance(node, ast.Call)}
    assert "fromtimestamp" in called
    assert called & {"open", "print", "input", "now", "today", "utcnow", "uuid4"} == set()
