"""The search and Operators pages, without a browser."""

import random
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from onnx import helper

from registry.index.search.filters import FILTERS
from tests.support.models import make_model, save, value
from tests.ui.gallery import one_node, small
from tests.ui.test_facets import FACET, total
from tests.ui.visitors import find_all, read, visitor

HIT = r'<h2><a href="/models/([^"]*)"'


def page_for(client, query, **options):
    return read(client, "/?" + urlencode({"q": query, **options}))


def query_of(link):
    return parse_qs(urlsplit(link).query).get("q", [""])[0]


def chain(ops, **options):
    nodes = [helper.make_node(op, [f"v{at}"], [f"v{at + 1}"], domain=domain) for at, (domain, op) in enumerate(ops)]
    domains = {domain: 1 for domain, _ in ops if domain}
    return make_model(nodes, [value("v0", [1])], [value(f"v{len(ops)}", [1])], domains=domains, **options)


@pytest.mark.parametrize(
    ("query", "corrected"), [("op:MatMul -op:Rleu", "op:MatMul -op:Relu"), ("operator:Conv", "op:Conv")]
)
def test_correction_is_a_link_that_keeps_the_controls(gallery, query, corrected):
    page = page_for(visitor(gallery), query, sort="name", all_versions=1)
    (link,) = find_all(r'rel="search" href="([^"]*)"', page)
    assert parse_qs(urlsplit(link).query) == {"q": [corrected], "sort": ["name"], "all_versions": ["1"]}
    assert '<option value="name" selected>' in page and "data-submit checked" in page


def test_facet_excludes_and_any_condition_can_be_clicked_off(gallery):
    client = visitor(gallery)
    (link,) = find_all(r'href="([^"]*)" aria-label="Exclude Relu"', page_for(client, "op:MatMul"))
    assert query_of(link) == "op:MatMul -op:Relu"
    page = page_for(client, "NOT op:Relu AND (a OR b) -op:Tanh")
    assert {text: query_of(link) for link, text in find_all(r'href="([^"]*)" aria-label="Remove ([^"]*)"', page)} == {
        "NOT op:Relu": "(a OR b) -op:Tanh",
        "(a OR b)": "NOT op:Relu -op:Tanh",
        "-op:Tanh": "NOT op:Relu (a OR b)",
    }


def test_no_facet_is_cut_and_opsets_are_in_order(site):
    site.local.push(chain([("acme", f"Op{number}") for number in range(230)], opset=9), name="many")
    for name, opset in (("a", 17), ("b", 17), ("c", 13)):
        site.local.push(small(opset=opset), name=name)
    queries = [query_of(link) for link, _ in find_all(FACET, read(visitor(site), "/"))]
    assert sum(query.startswith("op:acme.") for query in queries) == 230
    assert [query[6:] for query in queries if query.startswith("opset:")] == ["9", "13", "17", "acme=1"]


@pytest.mark.parametrize(
    ("low", "high", "term"),
    [
        ("13", "17", " opset:13..17"),
        ("13", "", " opset:>=13"),
        ("", "17", " opset:<=17"),
        ("13", "13", " opset:13"),
        ("", "", ""),
    ],
)
def test_opset_range_replaces_the_last_one(gallery, low, high, term):
    client = visitor(gallery)
    asked = {"q": "opset:>9 op:Add", "sort": "name", "opset_from": low, "opset_to": high}
    location = client.get("/?" + urlencode(asked)).location
    assert location == "/?" + urlencode({"q": f"op:Add{term}", "sort": "name"})
    assert find_all(r'name="opset_\w+" min="0" value="(\d*)"', read(client, location)) == [low, high]


def test_metrics_can_be_sorted_by_and_are_shown(gallery):
    client, figure = visitor(gallery), r"<dt>accuracy</dt><dd>([^<]*)"
    assert '<option value="-metric:accuracy" >Lowest accuracy' in page_for(client, "net")
    assert find_all(figure, page_for(client, "name:net", sort="-metric:accuracy")) == ["0.91", "0.93"]
    assert find_all(figure, page_for(client, "metric:accuracy>0.92")) == ["0.93"]


@pytest.mark.parametrize("sort", ["pushed", "name", "-metric:score"])
def test_pages_say_where_they_are_and_lead_back(stack, site, monkeypatch, sort):
    monkeypatch.setattr("registry.server.ui.search.ROWS", 2)
    for number in range(7):
        site.local.push(small(), name=f"m{number}", metrics={"score": number % 2} if number else {})

    def walk(address, direction):
        page = read(visitor(site), address)
        here = [(address, find_all(r"<p>(\d+)\u2013(\d+) of <strong>7 ", page), find_all(HIT, page))]
        return here + [
            step for link in find_all(f'rel="{direction}" href="([^"]*)"', page) for step in walk(link, direction)
        ]

    onward = walk("/?" + urlencode({"sort": sort}), "next")
    assert [span for _, (span,), _ in onward] == [("1", "2"), ("3", "4"), ("5", "6"), ("7", "7")]
    assert walk(onward[-1][0], "prev") == onward[::-1]


def test_every_key_has_help_and_its_completions_find_something(stack, site):
    model = small(producer_name="pytorch")
    helper.set_model_props(model, {"author": "Ada L"})
    site.local.push(model, name="net", tags={"team": "a b"}, metrics={"F1": 1}, alias="production")
    site.local.describe("net", owner="nlp")
    site.local.push(one_node("Tanh", producer_name="gone"), name="gone", tags={"gone": "1"}, metrics={"gone": 1})
    site.local.delete("gone", all_versions=True)
    client = visitor(site)
    (address,) = find_all('data-vocabulary="([^"]*)"', page := read(client, "/"))
    assert find_all(r"<dt><code>([\w-]+):", page) == list(FILTERS)
    values = client.get(address).json["values"]
    for key in (
        "op",
        "opset",
        "domain",
        "producer",
        "input",
        "output",
        "dtype",
        "name",
        "owner",
        "alias",
        "tag",
        "metric",
        "meta",
    ):
        assert values[key], key
        assert [known for known in values[key] if not site.local.search(f'{key}:"{known}"').total] == []
    assert client.get(f"{address}?key=op&containing=U").json["values"] == {"op": ["MatMul", "Relu"]}


@pytest.mark.parametrize("seed", range(2))
def test_every_count_on_operators_equals_the_list_behind_it(stack, site, tmp_path, seed):
    rng, client = random.Random(seed), visitor(site)
    pool = [("", "Relu"), ("", "Tan"), ("", "Gelu"), ("com.microsoft", "Gelu"), ("acme", "ReLU"), ("acme", "Relu")]
    pool += [("acme", "R*"), ("acme", 'a<b "c"'), ("org.acme", "Relu")]
    for number in range(10):
        for graph in range(rng.choice([1, 1, 2])):
            model = chain(rng.sample(pool, 3), opset=rng.choice([5, 13, 20, 22]), ir=rng.choice([8, 10, 11]))
            save(model, tmp_path / f"v{number}/{graph}.onnx")
        site.local.push(tmp_path / f"v{number}", name=f"m{number % 7}", bundle=True)
    for target in ("", "onnxruntime@1.16", "coreml"):
        page = read(client, "/operators?" + urlencode({"target": target, "all_versions": "1" * seed}))
        rows = find_all(r'<th scope="row"[^>]*><a href="([^"]*)">.*?<td class="number">(\d+)<', page)
        banners = find_all(r'<a href="([^"]*)">(\d+) versions?</a>', page)
        assert len(rows) > 8 and len(banners) > ("1.16" in target)
        counts = {link: int(count) for link, count in rows + banners}
        assert {link: total(read(client, link)) for link in counts} == counts


def test_results_round_long_metrics_and_keep_long_text_whole(site):
    message = "word " * 100 + "end"
    for seed in (1, 2):
        site.local.push(small(seed), name=f"net{seed}", metrics={"f1": seed / 3}, message=message)
    page = page_for(visitor(site), "metric:f1>0")
    assert find_all("<dt>f1</dt><dd>([^<]*)", page) == ["0.666667", "0.333333"] and page.count(message) == 2
