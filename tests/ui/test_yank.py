"""Yanking from the pages, and how they mark a yanked version."""

import pytest

from tests.ci.checkout import small
from tests.ui.visitors import OWN, read, signed_in, visitor


@pytest.fixture
def net(site):
    for seed in (1, 2):
        site.local.push(small(seed), name="net", alias="production")
    return site


def test_a_rollback_offers_the_yank_which_marks_the_version_until_the_undo(net):
    client = visitor(net)
    client.post("/rollback", data={"name": "net", "alias": "production"}, headers=OWN)
    assert '/models/net:2#yank">yank it' in read(client, "/models/net")
    assert client.post("/yank", data={"ref": "net:2", "reason": "<b>bad</b>"}, headers=OWN).status_code == 303
    for address in ("/models/net", "/models/net:2", "/?all_versions=1"):
        page = client.get(address).text
        assert "Yanked:" in page and "&lt;b&gt;bad" in page and "<b>bad" not in page
    assert '<option value="net:2">' not in read(client, "/models/net")
    assert client.get("/promote?ref=net:2&alias=production").status_code == 409
    assert client.post("/promote", data={"ref": "net:2", "alias": "production"}, headers=OWN).status_code == 409

    assert "Undo the yank" in read(client, "/models/net:2")
    client.post("/yank", data={"ref": "net:2", "undo": "1"}, headers=OWN)
    assert 'name="message"' in read(client, "/promote?ref=net:2&alias=production")
    client.post("/promote", data={"ref": "net:2", "alias": "production", "message": "a false alarm"}, headers=OWN)
    assert "set production: 1 → 2; a false alarm" in read(client, "/models/net")


def test_a_model_whose_versions_are_all_yanked_has_a_page_that_says_so(net):
    for number in (1, 2):
        net.local.yank(f"net:{number}", "bad")
    page = read(visitor(net), "/models/net")
    assert "All versions are yanked" in page
    assert "Open the latest" not in page and "Roll back" not in page
    assert 'Yanked: <span class="long-text">bad<' in read(visitor(net), "/")


@pytest.mark.parametrize(("role", "patterns"), [("read", []), ("write", ["other/*"])])
def test_only_a_writer_of_the_model_may_yank_or_undo(net, role, patterns):
    net.local.yank("net:1", "bad")
    client = signed_in(net, net.local.create_token("someone", role, patterns=patterns).token)
    assert 'action="/yank"' not in read(client, "/models/net:2")
    for form in ({"ref": "net:2", "reason": "bad"}, {"ref": "net:1", "undo": "1"}):
        assert client.post("/yank", data=form, headers=OWN).status_code == 403
