"""Renders a model card. It is a user's text, so it gets no raw HTML, and makes the browser fetch nothing."""

import re
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)  # the YAML of a Hugging Face card
_ABSOLUTE = re.compile("(https?://|mailto:)", re.IGNORECASE)
_LINE_BREAK = re.compile("<br ?/?>", re.IGNORECASE)
_COMMENT_CHARS = 2000  # a longer one is shown, so that many unclosed ones cannot make the search quadratic
_METADATA = Markup('<details><summary>Metadata</summary><pre><code class="language-yaml">{}</code></pre></details>\n')


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"html": False})
    parser.inline.ruler.push("comment_or_break", _comment_or_break)
    return parser


def _comment_or_break(state: StateInline, silent: bool) -> bool:
    """Hides a comment and breaks the line at <br>, which Markdown has no other way to write in a table."""
    if line_break := _LINE_BREAK.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("hardbreak", "br", 0)
        state.pos = line_break.end()
        return True
    if not state.src.startswith("<!--", state.pos):
        return False
    if (end := state.src.find("-->", state.pos + 4, min(state.posMax, state.pos + _COMMENT_CHARS))) < 0:
        return False
    state.pos = end + 3
    return True


def render_card(text: str) -> Markup:
    text, metadata = text.replace("\r\n", "\n"), Markup()
    if front_matter := _FRONT_MATTER.match(text):  # folded, since it can fill several screens
        text, metadata = text[front_matter.end() :], _METADATA.format(front_matter[1])
    tokens = _parser().parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the pages' policy would refuse
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # below the page's own headings
        if token.children:
            token.children = _inline(token.children)
    return metadata + Markup(_parser().renderer.render(tokens, _parser().options, {}))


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
