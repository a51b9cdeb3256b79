import re

import pytest
from sqlalchemy import Engine, event

from tests.support.models import mlp, save
from tests.support.runs import record


@pytest.fixture
def count():
    statements = []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    def counted(work):
        statements.clear()
        work()
        assert statements
        return len(statements)

    event.listen(Engine, "before_cursor_execute", note)
    yield counted
    event.remove(Engine, "before_cursor_execute", note)


def test_reads_take_no_more_queries_as_models_and_versions_grow(registry, count, tmp_path):
    reads = {
        "models": registry.models,
        "versions": lambda: registry.versions("net0"),
        "search": lambda: registry.search("op:Relu tag:team", all_versions=True),
        "sharing": lambda: registry.search("shares-weights:net0"),
        "ops": registry.ops,
        "show": lambda: registry.show("net0", tensors=True),
    }

    def counts_after(models, layers):
        paths = [save(mlp(layers=layers), tmp_path / f"net{index}.onnx") for index in range(models)]
        assert not registry.push_all(paths, alias=f"deep{layers}", tags={"team": "a"}).failed
        return {name: count(read) for name, read in reads.items()}

    few = counts_after(2, 1)
    assert counts_after(12, 4) == few


def test_hints_take_no_query_when_the_results_prove_every_term(registry, count):
    registry.push(mlp(width=4), name="net", tags={"team": "a"})
    assert count(lambda: registry.search("opset:>1 tag:team dtype:float32")) == count(registry.search)
    assert count(lambda: registry.search("op:Relu")) == count(registry.search) + 1  # for the operator's ids


def test_push_takes_no_more_queries_for_more_tensors(registry, count):
    registry.push(mlp(0), name="first")
    few = count(lambda: registry.push(mlp(1, layers=1), name="few"))
    assert count(lambda: registry.push(mlp(2, layers=12), name="many")) == few


def test_show_takes_no_more_queries_for_recorded_runs(registry, count):
    registry.push(mlp(), name="net")
    registry.show("net")
    none = count(lambda: registry.show("net"))
    for machine in "abab":
        record(registry, "net", machine=machine)
    assert count(lambda: registry.show("net")) == none


@pytest.mark.parametrize("all_versions", [False, True])
def test_sqlite_does_not_try_every_pair_of_an_architecture_and_a_version(registry, all_versions):
    registry.push(mlp(width=4), name="net", tags={"team": "a"})
    steps = []

    def explain(_connection, cursor, statement, parameters, *_):
        if "tags.version_id" in statement:
            steps.extend(row[-1] for row in cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        assert registry.search("op:Relu tag:team=a", all_versions=all_versions).total == 1
    finally:
        event.remove(Engine, "before_cursor_execute", explain)
    assert steps
    assert not [step for step in steps if "architecture_id=?" in step and re.search(r"\b(row)?id=\?", step)]
