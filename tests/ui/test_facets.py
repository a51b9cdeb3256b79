from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import helper

from registry.index.search.parser import And, Not, Term, parse, quoted, terms
from registry.server.ui.query_editor import QueryEditor
from tests.support.models import make_model, save, value
from tests.ui.visitors import find_all, read, visitor

FACET = r'<li><a href="([^"]*)" ><span>[^<]*</span> <span class="count">(\d+)</span>'
CHOSEN = r'<li><a href="([^"]*)" aria-current="true">'
PAIRS = [("op", "Conv"), ("opset", "17"), ("producer", "a (b"), ("producer", 'c) "d\\'), ("producer", "x AND")]


def total(page):
    return int(find_all(r"<strong>(\d+) versions?</strong>", page)[0])


@pytest.mark.parametrize("start", ["/", "/?all_versions=1", "/?q=op:Conv+OR+op:Gelu", "/?q=-op:Conv+AND+opset:17"])
def test_each_facet_counts_what_its_link_finds(gallery, start):
    client = visitor(gallery)
    facets = find_all(FACET, read(client, start))
    assert len(facets) > 10
    assert [(link, total(read(client, link))) for link, _ in facets] == [(link, int(count)) for link, count in facets]


def test_each_chosen_facet_can_be_taken_out_again(gallery):
    client = visitor(gallery)
    for link, _ in find_all(FACET, read(client, "/")):
        assert find_all(CHOSEN, read(client, link)) == ["/"], link


def test_each_row_of_the_operators_page_counts_what_its_link_finds(gallery):
    client = visitor(gallery)
    rows = find_all(r'<th scope="row"[^>]*><a href="([^"]*)">.*?<td class="number">(\d+)<', read(client, "/operators"))
    assert len(rows) > 10
    assert [(link, total(read(client, link))) for link, _ in rows] == [(link, int(count)) for link, count in rows]


def evaluate(node, true):
    if isinstance(node, Term):
        return (node.key, node.value.lower()) in true
    if isinstance(node, Not):
        return not evaluate(node.part, true)
    return (all if isinstance(node, And) else any)(evaluate(part, true) for part in node.parts)


queries = st.recursive(
    st.sampled_from([*(f"{key}:{quoted(value)}" for key, value in PAIRS), "OP:conv", "brand", "input:[1, and 2]"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(["({})", "( {} )", "-{}", "NOT {}"]), inner)
        | st.builds(
            str.format,
            st.sampled_from(["{} {}", "{} AND {}", "{} OR {}", "({})and {}", "{}\tAND({})", "({}){}"]),
            inner,
            inner,
        )
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(queries | st.just(""), st.sampled_from(PAIRS))
@example("op:Conv brand OP:conv", PAIRS[0])
@example("(brand)AND op:Conv", PAIRS[0])
@example("op:Conv AND(brand)", PAIRS[0])
@example('producer:"a (b" op:Conv', PAIRS[0])
def test_toggling_a_facet_adds_or_drops_that_condition_and_no_other(query, pair):
    editor, term = QueryEditor(query), (pair[0], pair[1].lower())
    edited = editor.toggled(*pair)
    assert QueryEditor(edited).has(*pair) != editor.has(*pair)
    narrow, wide = map(parse, (query, edited) if editor.has(*pair) else (edited, query))
    atoms = list({term, *((node.key, node.value.lower()) for node in terms(narrow) + terms(wide))})
    for values in product((False, True), repeat=len(atoms)):
        true = {atom for atom, value in zip(atoms, values, strict=True) if value}
        assert evaluate(narrow, true) == (evaluate(wide, true) and term in true)


def lone(op="Relu", domain="", producer=("", "")):
    node = helper.make_node(op, ["x"], ["y"], domain=domain)
    made_by = {"producer_name": producer[0], "producer_version": producer[1]}
    return make_model([node], [value("x", [1])], [value("y", [1])], domains={domain: 1} if domain else {}, **made_by)


def by(name, version=""):
    return lone(producer=(name, version))


@pytest.mark.parametrize(
    "versions",
    [
        pytest.param([[lone("Gelu", "acme")], [lone("GELU", "acme")], [lone()], [lone("RELU")]], id="case of an op"),
        pytest.param([[lone("A", "acme")], [lone("B", "Acme")]], id="case of a domain"),
        pytest.param([[lone("A", "acme")], [lone("A", "com.acme")], [lone("acme.A", "org")]], id="dotted op"),
        pytest.param([[by("pytorch"), by("pytorch lightning")], [by("pytorch")]], id="bundle of two producers"),
        pytest.param([[by("tool", "2 beta")], [by("tool 2")]], id="version in a producer's name"),
        pytest.param([[by(" tool")], [by("tool")], [by("tool ")], [by(" ")]], id="spaces"),
        pytest.param([[by("t*")], [by("tool")], [lone("A", "a*")], [lone("A", "ab")]], id="stars"),
    ],
)
def test_values_that_a_search_takes_for_one_another_are_counted_as_it_finds_them(site, tmp_path, versions):
    for number, graphs in enumerate(versions):
        for index, graph in enumerate(graphs):
            save(graph, tmp_path / f"m{number}/{index}.onnx")
        site.local.push(tmp_path / f"m{number}", bundle=True)
    client = visitor(site)
    facets = find_all(FACET, read(client, "/"))
    assert facets
    assert [(link, total(read(client, link))) for link, _ in facets] == [(link, int(count)) for link, count in facets]
