"""What a model is for: its description, owner and card. They belong to the model, not to a version."""

import codecs
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from registry.records import limits
from registry.records.errors import BadInput, TooLarge
from registry.records.text import storable

AboutField = Literal["description", "owner", "card"]
_MAX_CHARS: dict[AboutField, int] = {
    "description": limits.MESSAGE_CHARS,
    "owner": limits.OWNER_CHARS,
    "card": limits.CARD_CHARS,
}


class About(Struct):
    name: str
    description: str | None = None
    owner: str | None = None
    card: str | None = None
    """Markdown."""
    readme: str | None = None
    """If `card` is a version's README.md, since the model has no card, a reference to that file."""


def encoding_of(text_file: bytes) -> str:
    """Returns UTF-16 if the file starts with its mark, as those that Windows PowerShell writes do, and else UTF-8."""
    return "utf-16" if text_file.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def checked_about(fields: Mapping[AboutField, str]) -> dict[AboutField, str]:
    """Returns the fields as they are stored: with Unix line endings, and without space around them."""
    checked: dict[AboutField, str] = {}
    for field, text in fields.items():
        if len(text) > _MAX_CHARS[field]:
            raise TooLarge(f"The {field} has {len(text):,} characters, and may have {_MAX_CHARS[field]:,}.")
        if storable(text, len(text)) != text:
            raise BadInput(f"The {field} holds a NUL or bytes that are not text.", "bad-text")
        checked[field] = text.replace("\r\n", "\n").strip("\n" if field == "card" and text.strip() else None)
    if not checked.get("owner", "").isprintable():
        raise BadInput("The owner must be one line of text.", "bad-text")
    return checked
