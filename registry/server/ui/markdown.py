"""Renders a model card. It is a user's text, so it gets no raw HTML, and makes the browser fetch nothing."""

import re
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_FRONT_MATTER = re.compile(r"\A---\n(.*?\n)---\n", re.DOTALL)  # the YAML of a Hugging Face card
_ABSOLUTE = re.compile("(https?://|mailto:)", re.IGNORECASE)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("js-default", {"html": False})


def render_card(text: str) -> Markup:
    text = _FRONT_MATTER.sub(lambda match: f"~~~~~~yaml\n{match[1]}~~~~~~\n", text.replace("\r\n", "\n"))
    tokens = _parser().parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the pages' policy would refuse
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # below the page's own headings
        if token.children:
            token.children = _inline(token.children)
    return Markup(_parser().renderer.render(tokens, _parser().options, {}))


def _inline(tokens: list[Token]) -> list[Token]:
    """Turns each image into a link to it, and each link that could lead nowhere or into this site into its text."""
    result, links = [], list[bool]()
    for token in tokens:
        if token.type == "image":
            label = Token("text", "", 0, content=f"[image: {token.content}]" if token.content else "[image]")
            link = [Token("link_open", "a", 1, {"href": token.attrs["src"]}), label, Token("link_close", "a", -1)]
            result += [label] if links else _inline(link)
        elif token.type == "link_open":
            links.append(bool(_ABSOLUTE.match(str(token.attrs["href"]))))
            token.attrs["rel"] = "nofollow noreferrer"
            result += [token] if links[-1] else []
        elif token.type != "link_close" or links.pop():
            result.append(token)
    return result
