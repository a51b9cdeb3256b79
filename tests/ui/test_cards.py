"""Descriptions and model cards in the pages."""

import random
from html.parser import HTMLParser

import pytest

from registry.server.ui.markdown import render_card
from tests.ci.checkout import small
from tests.ui.visitors import OWN, read, visitor

PIECES = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "![badge](https://example.com/a.png)",
    "[![badge](//example.com/a.png)](https://example.com)",
    "[link](javascript:alert(1))",
    "[out](/logout)",
    '[quote](https://example.com/"onclick="x "a\\"b")',
    "<https://example.com>",
    "|a|b|\n|:-|-:|\n|1|2|",
    '```"><b\ncode\n```',
    *("<!--", "-->", "<br>", "<br onload=x>"),
    *("# ", "[", "](", ")", "!", "*", "`", "\n", "\n\n", "---\n", "> ", "- "),
]


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.starts = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.starts.append((tag, dict(attrs)))


@pytest.mark.parametrize("seed", range(20))
def test_a_card_runs_and_fetches_nothing(seed):
    draw = random.Random(seed)
    for _ in range(25):
        for tag, attributes in Elements(render_card("".join(draw.choices(PIECES, k=8)))).starts:
            assert tag not in ("script", "img", "b", "h1", "h2")
            assert attributes.keys() <= {"href", "rel", "title", "class", "start"}
            assert attributes.get("href", "https://").startswith("https://")


def test_an_image_becomes_a_link_and_front_matter_is_code():
    html = render_card("---\nlicense: mit\n---\n# Net\n![loss](https://example.com/a.png)")
    assert '<code class="language-yaml">license: mit' in html and "<h3>Net</h3>" in html
    assert '<a href="https://example.com/a.png" rel="nofollow noreferrer">[image: loss]</a>' in html


@pytest.mark.parametrize("end", ["", " \r\n", "\n# Net"])
def test_front_matter_is_folded_and_stays_text(end):
    html = render_card(f"---\nname: <b>\n---{end}")
    assert html.startswith("<details>") and "name: &lt;b&gt;\n</code></pre></details>" in html


def test_comments_are_hidden_and_line_breaks_work_except_in_code():
    html = render_card("<!-- Say what\nit is for. -->\n\na<br>b `<!-- c --><br>` <!-- open")
    assert "Say" not in html
    assert "a<br>\nb <code>&lt;!-- c --&gt;&lt;br&gt;</code> &lt;!-- open" in html


def test_a_writer_edits_them_and_every_page_shows_them(site):
    site.local.push(small(), name="net")
    client, card = visitor(site), "**Tickets** " + "語" * 150_000
    assert 'href="/describe?name=net"' in read(client, "/models/net")
    form = {"name": "net", "description": "Ranks <tickets>", "owner": "nlp", "card": card}
    assert client.post("/describe", data=form, headers=OWN).status_code == 303
    for address in ("/", "/models/net", "/models/net:1"):
        page = client.get(address).text
        assert "Ranks &lt;tickets&gt;" in page and ("<strong>Tickets</strong>" in page) == (address != "/")
    refused = client.post("/describe", data=form | {"owner": "x" * 201, "card": "typed"}, headers=OWN)
    assert refused.status_code == 400 and ">typed</textarea>" in refused.text
    assert site.local.about("net").card == card
