"""Installs the web pages: their blueprints, and the filters and functions that templates use."""

import re
import shlex
from datetime import datetime
from urllib.parse import urlencode

from flask import Blueprint, Flask, request, url_for
from markupsafe import Markup, escape
from werkzeug.routing import BaseConverter

from registry import report
from registry.index.search.parser import quoted
from registry.records.graph import FORMAT_NAMES
from registry.records.log import now
from registry.records.text import plural
from registry.report import overview, recorded_runs
from registry.report.html import configure_jinja
from registry.report.log import entry_text
from registry.report.run import comparison_section, setup_text
from registry.server.auth import signed_in_user
from registry.server.ui import describe, diff, login, model, netron, promote, providers, search  # noqa: F401  # they add their routes
from registry.server.ui.blueprint import blueprint as pages
from registry.server.ui.commands import address, on_this_registry, own_folder
from registry.server.ui.markdown import render_card

_UNITS = (("year", 365 * 86400), ("month", 30 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))


class _Reference(BaseConverter):
    """Matches one or two path segments, so that it never captures a Hugging Face route."""

    regex = "[^/]+(?:/[^/]+)?"
    part_isolating = False


def install(app: Flask) -> None:
    app.url_map.converters["reference"] = _Reference
    shared = Blueprint("report", report.__name__, "static", "/static/report", "templates")
    for blueprint in (shared, pages, describe.blueprint, netron.blueprint, login.blueprint):
        app.register_blueprint(blueprint)
    configure_jinja(app.jinja_env)
    app.jinja_env.filters.update(ago=_ago, shell=shlex.quote, prose=_prose, card=render_card)
    app.jinja_env.globals.update(
        here=_here,
        page_of=_page_of,
        search_url=_search_url,
        address=address,
        own_folder=own_folder,
        on_this_registry=on_this_registry,
        signed_in_user=signed_in_user,
        entry_text=entry_text,
        format_names=FORMAT_NAMES,
        overview=overview,
        recorded_runs=recorded_runs,
        setup_text=setup_text,
        comparison_section=comparison_section,
    )


def _here(**changed: object) -> str:
    """This page's address with some parameters changed. An empty one is dropped."""
    query = urlencode({name: value for name, value in (request.args.to_dict() | changed).items() if value})
    return url_for(request.endpoint or "", **request.view_args or {}) + (f"?{query}" if query else "")


def _page_of(ref: str) -> str:
    ref, _, graph_path = ref.partition("#")
    return url_for("ui.model", ref=ref, graph=graph_path or None)


def _search_url(key: str, value: object, **options: object) -> str:
    if key == "op":
        value = re.sub("[<>=@]", "*", str(value))  # they would start a count or a version
    return f"{url_for('ui.search')}?" + urlencode(
        {"q": f"{key}:{quoted(str(value))}"} | {name: option for name, option in options.items() if option}
    )


def _ago(moment: datetime) -> Markup:
    seconds = (now() - moment).total_seconds()
    text = next(
        (f"{plural(int(seconds // length), unit)} ago" for unit, length in _UNITS if seconds >= length), "just now"
    )
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M} UTC", text
    )


def _prose(message: str) -> Markup:
    """A message, with its `commands` set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))
