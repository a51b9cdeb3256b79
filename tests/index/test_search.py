"""Checks the query language against a plain Python implementation of it."""

import operator
import random
from collections import Counter
from fnmatch import fnmatchcase

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from registry import Registry, RegistryError
from registry.index import graph_write
from registry.index.cursors import encode_cursor
from registry.index.search import filters, results
from registry.index.search.filters import FILTERS, TRAITS
from registry.index.search.parser import parse, quoted
from registry.index.versions import resolve
from registry.records.limits import QUERY_DEPTH, QUERY_TERMS
from tests.support.models import conv, mlp, save

SIGNS = {"": operator.eq, ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    with Registry.open(tmp_path_factory.mktemp("zoo")) as registry:
        registry.push(conv(), name="vision/cnn", alias="production", tags={"team": "vision"}, metrics={"f1": 0.5})
        registry.push(conv(1), name="vision/cnn", tags={"team": "Vision"})
        registry.push(mlp(width=4, opset=13, ir=7), name="vision/cnn", metrics={"f1": 0.75})
        registry.push(mlp(width=8, layers=3, activation="Tanh", batch=1), name="nlp/bert", alias="staging")
        registry.push(mlp(width=4, layers=1, opset=15), name="nlp/bert", tags={"team": "text"}, metrics={"f1": 1})
        registry.push(conv(2), name="a_b", message="a vision test", alias="production")
        registry.push(mlp(width=4, layers=4, batch=2), name="axb", tags={"draft": ""})
        yield registry


@pytest.fixture(scope="module")
def shown(zoo):
    return [zoo.show(f"{model.name}:{number + 1}") for model in zoo.models() for number in range(model.latest)]


def nodes(version, pattern):
    return sum(op.count for op in version.graphs[0].ops if fnmatchcase(op.op_type.lower(), pattern.lower()))


def choice(prefix, values, predicate):
    """Like every strategy here, gives a query's text and a function that says whether a version matches."""
    return st.sampled_from(values).map(lambda value: (prefix + value, lambda version: predicate(version, value)))


def numeric(prefix, values, measure, equals=""):
    def bounded(text, predicate):
        return prefix + text, lambda version: measure(version) is not None and predicate(measure(version))

    def compared(sign, bound):
        return bounded(f"{sign or equals}{bound}", lambda number: SIGNS[sign](number, bound))

    def between(low, high):
        return bounded(f"{equals}{low}..{high}", lambda number: low <= number <= high)

    bounds = st.sampled_from(values)
    return st.builds(compared, st.sampled_from(list(SIGNS)), bounds) | st.builds(between, bounds, bounds)


def mentions(version, word):
    return any(word in text.lower() for text in (version.name, version.message, *version.tags, *version.tags.values()))


TERMS = st.one_of(
    choice("op:", ["Conv", "relu", "TANH", "*a*", "Loop"], lambda version, op: nodes(version, op) > 0),
    numeric("op:MatMul", range(5), lambda version: nodes(version, "MatMul"), "="),
    numeric("opset:", range(12, 19), lambda version: version.graphs[0].opsets["ai.onnx"]),
    numeric("ir:", [7, 8], lambda version: version.graphs[0].header.ir_version),
    numeric("params:", [20, 40, 108, 216], lambda version: version.graphs[0].weights.parameters),
    numeric("size:", [0, 500, 700, 10**30], lambda version: version.files[0].size),
    numeric("metric:f1", [0.5, 0.6, 0.75, 1], lambda version: version.metrics.get("f1"), "="),
    choice("name:", ["nlp/*", "a_b", "a_*", "*n*", "cnn"], lambda version, name: fnmatchcase(version.name, name)),
    choice("alias:", ["production", "staging", "none"], lambda version, alias: alias in version.aliases),
    choice("tag:", ["team", "draft"], lambda version, key: key in version.tags),
    choice("tag:team=", ["vision", "text"], lambda version, team: version.tags.get("team", "").lower() == team),
    choice("input:", ["x", "image"], lambda version, name: version.graphs[0].inputs[0].name == name),
    choice("has:", ["dynamic-shapes", "nan"], lambda version, trait: trait in version.graphs[0].traits),
    choice("", ["vision", "bert", "_", "raf"], mentions),
)


def negated(part):
    return f"-{part[0]}", lambda version: not part[1](version)


def alternatives(groups):
    """No parentheses around the groups, so that AND has to bind tighter than OR."""
    text = " OR ".join(" ".join(text for text, _ in group) for group in groups)
    return f"({text})", lambda version: any(all(predicate(version) for _, predicate in group) for group in groups)


def level(parts):
    either = parts | parts.map(negated)
    return st.lists(st.lists(either, min_size=1, max_size=2), min_size=1, max_size=2).map(alternatives)


@settings(max_examples=150)
@given(query=level(TERMS | level(TERMS)), all_versions=st.booleans())
def test_random_queries_agree_with_plain_python(zoo, shown, query, all_versions):
    text, predicate = query
    latest = {version.name: version.version for version in shown}
    covered = [
        version for version in shown if all_versions or version.aliases or version.version == latest[version.name]
    ]
    expected = sorted((version.name, version.version) for version in covered if predicate(version))
    hits = zoo.search(text, all_versions=all_versions)
    assert sorted((hit.name, hit.version) for hit in hits) == expected
    assert hits.total == len(expected)


ORDERS = {
    "pushed": lambda version: version.pushed_at,
    "-name": lambda version: version.name,
    "size": lambda version: sum(file.size for file in version.files),
    "params": lambda version: version.graphs[0].weights.parameters,
    "version": lambda version: version.version,
}


@pytest.fixture
def crowd(stack, monkeypatch):
    """A registry with enough versions that a short page is found by trying them in order, and its live versions."""
    monkeypatch.delenv("ONNX_REGISTRY_STORAGE", raising=False)  # a folder is quicker
    rng, pushed = random.Random(0), []
    with Registry.open() as registry:
        for seed in range(70):
            dense = mlp(
                seed, width=4, layers=rng.randint(1, 4), opset=rng.choice([13, 15, 17]), batch=rng.choice([1, "n"])
            )
            result = registry.push(
                conv(seed) if seed < 12 or rng.random() < 0.1 else dense,  # so that some matches lie at the far end
                name=rng.choice(["vision/cnn", "nlp/bert", "a_b", "axb", f"net{seed}", f"nlp/{seed}x"]),
                message=rng.choice(["", "", "a vision test"]),
                tags=rng.choice([{}, {"team": "Vision"}, {"team": "text"}, {"draft": ""}]),
                metrics=rng.choice([{}, {"f1": 0.5}, {"f1": 0.75}]),
            )
            pushed.append(f"{result.name}:{result.version}")
        for ref in rng.sample(pushed, 8):
            registry.delete(ref)
            pushed.remove(ref)
        for ref in rng.sample(pushed, 6):
            registry.set_alias(ref, rng.choice(["production", "staging"]))
        yield registry, [registry.show(ref) for ref in pushed]


def test_pages_totals_and_op_counts_agree_with_plain_python(crowd, monkeypatch):
    (registry, live), walk, walked = crowd, results._walk, Counter()
    latest = {version.name: version.version for version in live}
    monkeypatch.setattr(filters, "_FEW", 8)

    def counted_walk(*arguments):
        rows = walk(*arguments)
        walked[len(rows) > 2] += 1
        return rows

    monkeypatch.setattr(results, "_walk", counted_walk)

    @settings(max_examples=120, derandomize=True)
    @given(level(TERMS | level(TERMS)), st.booleans(), st.sampled_from(list(ORDERS)), st.booleans())
    def check(query, all_versions, sort, reverse):
        text, predicate = query
        covered = [
            version for version in live if all_versions or version.aliases or version.version == latest[version.name]
        ]
        expected = sorted(filter(predicate, covered), key=ORDERS[sort])[:: 1 if reverse else -1]
        sort, listed, cursor = f"-{sort}".replace("--", "") if reverse else sort, [], None
        for _ in range(3):
            hits = registry.search(text, all_versions=all_versions, sort=sort, limit=2, cursor=cursor)
            listed += [(hit.name, hit.version) for hit in hits]
            assert hits.total == len(expected)
            assert bool(hits.next) == (len(listed) < len(expected))
            if not (cursor := hits.next):
                break
        assert listed == [(version.name, version.version) for version in expected[:6]]
        used = {op.op_type for version in expected for op in version.graphs[0].ops}
        counts = {op: [nodes(version, op) for version in expected if nodes(version, op)] for op in used}
        uses = registry.ops(text, all_versions=all_versions).ops
        assert {use.op_type: (use.versions, use.nodes) for use in uses} == {
            op: (len(numbers), sum(numbers)) for op, numbers in counts.items()
        }

    check()
    assert min(walked[True], walked[False]) > 20  # both ways to a page were checked


def test_version_that_is_not_indexed_is_counted_exactly_when_it_is_listed(crowd):
    registry, live = crowd
    newest = live[-1].name, live[-1].version
    with registry._backend.context.database.write() as connection:  # as `recover` leaves it
        graph_write.replace_graph_metadata(connection, resolve(connection, "{}:{}".format(*newest)).id, [])
    for query, has_it in (("", True), ("size:>0", True), ("-op:Loop", False)):
        hits = registry.search(query, all_versions=True, limit=2)
        assert hits.total == len(live) - 1 + has_it
        assert (newest == (hits.results[0].name, hits.results[0].version)) == has_it


def test_op_in_several_graphs_and_versions_counts_its_bundle_once(registry, tmp_path):
    for name, opset, layers in (("old", 13, 1), ("new", 17, 2), ("newer", 17, 3)):
        save(mlp(width=4, opset=opset, layers=layers), tmp_path / f"bundle/{name}.onnx")
    registry.push(tmp_path / "bundle", name="bundle", bundle=True)
    registry.push(mlp(width=4, opset=17, layers=1), name="single")
    (relu,) = (use for use in registry.ops().ops if use.op_type == "Relu")
    assert (relu.since_versions, relu.versions, relu.nodes) == ([13, 14], 2, 7)


FRAGMENTS = st.sampled_from(
    [
        *'()"\\*%_-@=<>[],?|#:\0\n \udc80²ß',
        *("..", ">=", " OR ", "Conv", "float32", "a_b", "17", "1e99T", "9" * 400, "nan", *TRAITS[:2]),
        *("9999-12-31", "0001-01-01T00:00+14:00", str(2**63), str(2**63 - 1)),
    ]
)
VALUES = st.lists(FRAGMENTS | st.text(max_size=2), max_size=4).map("".join)
KEYED = st.builds("{}:{}".format, st.sampled_from(list(FILTERS)), VALUES)


def assert_results_or_advice(search):
    try:
        hits = search()
    except RegistryError as error:
        assert error.code.startswith(("bad-", "no-such-", "too-large")), error.message
        assert error.message.encode()
    else:
        assert len(hits) <= hits.total <= 7


@settings(max_examples=400)
@given(st.text() | st.lists(KEYED | VALUES, max_size=3).map(" ".join))
def test_any_text_gives_results_or_advice(zoo, text):
    assert_results_or_advice(lambda: zoo.search(text))


@given(sort=st.text() | VALUES.map("metric:{}".format), cursor=st.text())
def test_any_sort_and_cursor_give_results_or_advice(zoo, sort, cursor):
    assert_results_or_advice(lambda: zoo.search(sort=sort))
    assert_results_or_advice(lambda: zoo.search(cursor=cursor))


@pytest.mark.parametrize(
    ("sort", "position"),
    [("size", [2**64, 1]), ("size", [2**63, 1]), ("pushed", ["0001-01-01T00:00:00+14:00", 1]), ("name", ["\0", 1])],
)
def test_cursor_past_what_a_database_holds_is_refused(zoo, sort, position):
    with pytest.raises(RegistryError) as caught:
        zoo.search(sort=sort, cursor=encode_cursor(position))
    assert caught.value.code == "bad-cursor"


@pytest.mark.parametrize("term", ["op:Conv>=1", "vision", "alias:latest", "has:nan|dynamic-shapes"])
@pytest.mark.parametrize("nesting", ["(op:Loop OR ir:>0 {})", "(name:none OR size:>0 {})", "-{}"])
def test_deepest_query_that_is_allowed_runs(zoo, term, nesting):
    query = term
    for _ in range(QUERY_DEPTH):
        query = nesting.format(query)
    assert zoo.search(query).results == zoo.search(term).results != []
    assert replace(zoo.ops(query), hints=[]) == zoo.ops(term)  # the filler terms name nothing


def test_longest_query_that_is_allowed_runs(zoo):
    assert zoo.search(" OR ".join(["bert"] * QUERY_TERMS)).total == 2


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
@example('a "b" \\')
def test_quoted_value_is_read_back_as_it_was(value):
    term = parse(f"tag:{quoted(value)}")
    assert (term.key, term.value) == ("tag", value)


def test_example_of_every_key_is_a_valid_query(zoo):
    for key, meaning in FILTERS.items():
        assert parse(meaning.example).key == key
        assert zoo.search(meaning.example.replace("bert:3", "nlp/bert:1")).total <= 7
