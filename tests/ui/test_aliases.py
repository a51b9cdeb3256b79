"""Promoting and rolling back from the pages."""

import pytest
from onnx import numpy_helper

from registry.ci import promote
from registry.records.errors import Damaged
from tests.ci.checkout import small
from tests.ci.test_gates import with_nan
from tests.support.models import save
from tests.ui.visitors import OWN, find_all, read, signed_in, visitor


@pytest.fixture
def net(site):
    """Version 2 is sound, 3 has a NaN, and 4 breaks callers."""
    site.local.push(small(), name="net", alias="production")
    for model in (small(1), with_nan(), small(batch=1)):
        site.local.push(model, name="net")
    return site


def fields(page):
    return dict(find_all(r'type="hidden" name="(\w+)" value="([^"]*)"', page))


@pytest.mark.parametrize(("number", "failing"), [(2, []), (3, ["nan"]), (4, ["breaking"])])
def test_promote_first_names_both_versions_and_the_gates_that_fail(net, number, failing):
    client = visitor(net)
    for address in ("/models/net", f"/models/net:{number}"):
        assert '<form class="promote" action="/promote">' in read(client, address)
    page = read(client, f"/promote?ref=net:{number}&alias=production")
    assert f"Move production from version 1 to version {number}?" in page
    assert find_all(r'<span class="badge bad">(\w+)</span>', page) == failing
    assert ("Promote anyway" in page) == bool(failing)
    assert net.local.show("net:production").version == 1
    assert client.post("/promote", data=fields(page), headers=OWN).status_code == 303
    assert net.local.show("net:production").version == number


def test_a_first_promotion_is_held_to_nans(net):
    page = read(visitor(net), "/promote?ref=net:3&alias=canary")
    assert "Point canary at version 3?" in page and "NaN in 1 tensor" in page


def test_the_promote_and_diff_pages_show_both_versions_metrics_as_they_are_now(net):
    net.local.tag("net:1", metrics={"accuracy": 0.91})
    for accuracy in (0.93, 0.09):
        net.local.tag("net:2", metrics={"accuracy": accuracy})
        for address in ("/promote?ref=net:2&alias=production", "/diff?old=net:1&new=net:2"):
            assert f'>0.91</td><td class="number">{accuracy}<' in read(visitor(net), address)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"fail_on": "nan,outputs"}, "never runs a model"),
        ({"fail_on": "size"}, "no choice of gates"),
        ({"require": "accuracy>=0.9"}, "no choice of gates"),
    ],
)
def test_a_form_that_asks_for_gates_is_refused(net, asked, message):
    client, form = visitor(net), {"ref": "net:2", "alias": "production"} | asked
    for response in (client.get("/promote", query_string=form), client.post("/promote", data=form, headers=OWN)):
        assert response.status_code == 400 and message in response.text
    assert net.local.show("net:production").version == 1


def test_a_confirmation_is_void_once_the_alias_has_moved(net):
    client = visitor(net)
    form = fields(read(client, "/promote?ref=net:2&alias=production"))
    net.local.set_alias("net:4", "production")
    response = client.post("/promote", data=form, headers=OWN)
    assert (response.status_code, net.local.show("net:production").version) == (409, 4)
    assert '<a href="/models/net">Back to net</a>' in response.text


def test_an_alias_can_leave_a_version_that_cannot_be_read(net, monkeypatch):
    def damaged(*_):
        raise Damaged("A chunk is missing.")

    monkeypatch.setattr(promote, "find_failures", damaged)
    page = read(visitor(net), "/promote?ref=net:2&alias=production")
    assert "could not be checked. A chunk is missing." in page and "Promote anyway" in page


def test_nobody_is_asked_to_confirm_what_they_may_not_do(net):
    net.local.protect("net", "production")
    for name, patterns, alias in (("writer", [], "production"), ("other", ["nlp/*"], "canary")):
        client = signed_in(net, net.local.create_token(name, "write", patterns=patterns).token)
        assert client.get(f"/promote?ref=net:2&alias={alias}").status_code == 403


def test_roll_back_is_offered_only_with_somewhere_to_go_and_names_it(net):
    def offered():
        return find_all(r'data-confirm="([^"]*)"', read(visitor(net), "/models/net"))

    assert offered() == []
    for number in (2, 4):
        net.local.set_alias(f"net:{number}", "production")
    assert offered() == ["Move production back from version 4 to version 2?"]
    net.local.rollback("net", "production")
    assert offered() == ["Move production back from version 2 to version 1?"]
    net.local.delete("net:1")
    assert offered() == []


def test_a_refused_roll_back_leads_back_to_its_model(net):
    response = visitor(net).post("/rollback", data={"name": "net", "alias": "production"}, headers=OWN)
    assert response.status_code == 409 and '<a href="/models/net">Back to net</a>' in response.text


def test_the_versions_table_marks_nans_and_calls_only_version_1_the_first(net):
    rows = find_all(r'<td class="roomy">(.*?)</tr>', read(visitor(net), "/models/net"))
    assert [">NaN</span>" in row for row in rows] == [False, True, False, False]
    assert "the first" in rows[-1]
    net.local.remove_alias("net", "production")
    net.local.prune("net", keep_last=1)
    page = read(visitor(net), "/models/net")
    assert "the oldest kept" in page and "the first" not in page


def test_promote_shows_how_the_outputs_agreed_when_ci_recorded_the_version(site, tmp_path):
    old, negated = small(), small()
    weight = negated.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weight), weight.name))
    site.local.push(old, name="net", alias="production")
    site.local.push(old, name="net", alias="canary", attach=[__file__])
    path = save(negated, tmp_path / "net.onnx")
    site.local.ci([path], name="net", prefix="", against="production", record=True, accept="outputs")
    (run,) = site.local.show("net:3").runs
    assert run.baseline.ref == "net:1" and run.baseline.graphs[0].outputs[0].relative_l2 > 0.1
    page = read(visitor(site), "/promote?ref=net:3&alias=production")
    assert "Agreement with version 1" in page and "Wrong on generated inputs" in page and "Promote anyway" in page
    assert "No recorded run compared the outputs" in read(visitor(site), "/promote?ref=net:3&alias=canary")
