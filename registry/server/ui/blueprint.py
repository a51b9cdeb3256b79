"""What the modules of the pages share. They run the same request handlers as the API."""

from flask import Blueprint, request

blueprint = Blueprint("ui", __name__)
ROWS = 25


def arg(name: str, default: str = "") -> str:
    return request.args.get(name) or default
