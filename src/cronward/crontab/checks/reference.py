"""The page docs/reference/rules.md, from the rules' own definitions."""

from cronward.crontab.checks.rules import RULES, Rule

_INTRODUCTION = """\
# Rules of `check`

<!-- Generated from src/cronward/crontab/checks/rules.py. -->

`cronward check` exits 1 for an error or a warning, and 0 for advice alone. `--static` leaves out the rules marked †,
which look at this machine. A comment above a line silences rules for that line; a finding about the whole file is
silenced from anywhere in it.

```
# cronward: ignore either-day, relative-path
```
"""
_SECTIONS = {
    "error": ("Errors", "The job will not run, or not as written."),
    "warning": ("Warnings", "Probably not what was meant."),
    "advice": ("Advice", "The job runs, but is not safe to leave unattended."),
}


def rules_page() -> str:
    sections = [_INTRODUCTION]
    for severity, (title, meaning) in _SECTIONS.items():
        rows = "".join(_row(rule) for rule in RULES.values() if rule.severity == severity)
        sections.append(f"## {title}\n\n{meaning}\n\n| Rule | Finds | Fix |\n|---|---|---|\n{rows}")
    return "\n".join(sections)


def _row(rule: Rule) -> str:
    fix = rule.fix.replace("\\", "\\\\").replace("*", "\\*").replace("_", "\\_")
    return f"| `{rule.name}`{' †' if rule.needs_machine else ''} | {rule.summary} | {fix} |\n"
