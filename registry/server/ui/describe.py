"""The page on which a writer edits a model's description, owner and card."""

from flask import Blueprint, g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from registry.protocol import requests
from registry.records.about import About
from registry.records.errors import BadInput, Damaged, TooLarge
from registry.records.refs import model_name
from registry.server.auth import requires_role
from registry.server.state import dispatch

blueprint = Blueprint("describe", __name__)
_FIELDS = ("description", "owner", "card")


def about_for_page(ref: str) -> About | None:
    """Returns None if the README.md is damaged: the rest of the page is then needed all the more."""
    try:
        return dispatch(requests.GetAbout(ref))
    except Damaged:
        return None


@blueprint.get("/describe")
@requires_role("write")
def edit() -> str:
    g.model = model_name(request.args.get("name", ""))
    g.caller.require_write(g.model)
    about = dispatch(requests.GetAbout(g.model))
    return render_template("describe.html", about=about, card=None if about.readme else about.card)


@blueprint.post("/describe")
@requires_role("write")
def save() -> Response | tuple[str, int]:
    g.model, fields = model_name(request.form.get("name", "")), [request.form.get(field) for field in _FIELDS]
    try:
        about = dispatch(requests.Describe(g.model, *fields))
    except (BadInput, TooLarge) as error:  # the form comes back, so that what was typed is not lost
        typed = About(g.model, *fields)
        return render_template("describe.html", about=typed, card=typed.card, error=error.message), 400
    return redirect(url_for("ui.model", ref=about.name), 303)
