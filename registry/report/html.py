"""Renders a diff as one HTML file, and sets up the templates that the server's pages share with it."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader

from registry.records import text
from registry.records.diff import Diff
from registry.records.graph import op_label
from registry.records.units import count_text, size_text
from registry.report import charts, region_layout
from registry.report.diff import diff_report
from registry.report.sides import side_lines
from registry.report.weight_groups import distance_text


def configure_jinja(environment: Environment) -> None:
    """Adds the filters and globals that the shared templates use."""
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(
        size=size_text,
        compact=count_text,
        percent=text.percent_text,
        distance=distance_text,
        plural=text.plural,
        grouped="{:,}".format,
        number=text.number_text,
        metric=text.metric_text,
    )
    environment.globals.update(
        charts=charts,
        region_layout=region_layout,
        op_label=op_label,
        diff_report=diff_report,
        side_lines=side_lines,
    )


def to_html(diff: Diff, *, detail: bool = False) -> str:
    """Returns a self-contained page, with no external resources and no scripts. `detail` lifts its line limit."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True)
    configure_jinja(environment)
    style = files(__package__).joinpath("static/base.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = environment.get_template("standalone.html").render(
        diff=diff, detail=detail, style=style, style_digest=digest
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()  # ASCII survives a redirect in any encoding
