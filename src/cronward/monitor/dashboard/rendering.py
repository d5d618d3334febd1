"""Templates, and the words and times that they are given."""

import zlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from cronward.core.text import format_size, plural, printable, sentence
from cronward.core.times import NEVER, format_duration, iso, stamp
from cronward.monitor import limits
from cronward.monitor.dashboard import snippets, wording
from cronward.monitor.rules.deadlines import missed_at

STATIC = Path(__file__).parent / "static"

_STATIC_PATHS = {path.name: f"/static/{path.name}?v={zlib.crc32(path.read_bytes()):x}" for path in STATIC.iterdir()}


def render(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    return HTMLResponse(request.app.state.templates.get_template(template).render(context), status)


def redirect(path: str) -> Response:
    """By path alone, which stays right behind any proxy. The application puts the monitor's root before it."""
    return RedirectResponse(path, 303)


def clock(at: float, zoned: bool = False) -> Markup:
    """A time in UTC, which the page's script rewrites in the reader's zone."""
    element = Markup('<time datetime="{}" data-clock="{}">{}</time>')
    return element.format(iso(at), "zoned" if zoned else "plain", stamp(at) + (" UTC" if zoned else ""))


def relative(at: float, now: float) -> Markup:
    """`5m ago` or `in 2h`, by the monitor's clock: the reader's may be wrong."""
    element = Markup('<time datetime="{}" title="{} UTC">{}</time>')
    return element.format(iso(at), stamp(at), wording.distance(at - now))


def _as_text(value: object) -> object:
    """Escaping keeps markup out; this keeps out terminal codes and direction overrides."""
    return printable(value) if type(value) is str else value


def load_templates(root: str) -> Environment:
    """Every address in a template starts with `root`, the path that the monitor is served under."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    static = {name: root + path for name, path in _STATIC_PATHS.items()}
    templates.globals.update(root=root, static=static, limits=limits, wording=wording, snippets=snippets, NEVER=NEVER)
    templates.filters.update(
        missed_at=missed_at,
        clock=clock,
        relative=relative,
        stamp=stamp,
        duration=format_duration,
        size=format_size,
        plural=plural,
        sentence=sentence,
        thousands="{:,}".format,
    )
    return templates
