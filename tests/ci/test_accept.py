"""`--accept`: by file, and only once."""

import numpy as np
import pytest
from onnx import numpy_helper

from registry.ci.documentation import is_documentation
from registry.records.ci import parse_acceptances
from tests.ci.checkout import small
from tests.ci.test_gates import with_nan


@pytest.fixture
def ci(registry, checkout):
    """Reviews the bundle exports/bert against production, as a new commit. Returns the values it still needs."""

    def review(*accept, record=False, paths="exports/bert", **settings):
        checkout.commit()
        settings = {"run": False, "bundle": True, "against": "production"} | settings
        review.models = registry.ci(paths, accept=accept, record=record, **settings).models
        assert not any(model.error for model in review.models)
        return [value for model in review.models for gate in model.gates if not gate.accepted for value in gate.accept]

    return review


def write(checkout, path, text):
    (checkout.path / "exports" / path).write_text(text)


@pytest.fixture
def production(checkout, ci):
    checkout.export()
    write(checkout, "bert/config.json", '{"id2label": ["no", "yes"]}')
    write(checkout, "bert/vocab.txt", "a")
    ci(record=True, aliases="production", metrics={"accuracy": 0.9})


def test_accepting_one_file_admits_no_other(production, registry, checkout, ci, cli):
    write(checkout, "bert/README.md", "Longer than the model. " * 1000)
    assert ci() == []
    cli("diff", "search/bert", "exports/bert/", "--fail-on", "files", status=3)
    write(checkout, "bert/config.json", '{"id2label": ["yes", "no"]}')
    write(checkout, "bert/vocab.txt", "b")
    assert ci("files:README.md") == ["files:config.json", "files:vocab.txt"]
    assert ci("files:vocab.txt") == ["files:config.json"]
    assert ci("files:vocab.txt, files:exports/bert/config.json", record=True) == []
    assert registry.log("search/bert")[0].accepted == ["files:config.json", "files:vocab.txt"]


@pytest.mark.parametrize("value", ["files", "files:vocab.txt"])
def test_an_accepted_file_is_not_asked_for_again_until_it_changes(production, registry, checkout, ci, value):
    write(checkout, "bert/vocab.txt", "b")
    ci(value, record=True)
    checkout.export(small(1))
    assert ci(record=True) == []
    assert [gate.accepted_in for gate in ci.models[0].gates] == [["search/bert:2"]]
    write(checkout, "bert/config.json", "{}")
    assert ci() == ["files:config.json"]
    write(checkout, "bert/vocab.txt", "c")
    assert ci("files:config.json") == ["files:vocab.txt"]


def renamed_input(name, seed=0):
    model = small(seed)
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    return model


@pytest.mark.parametrize(
    ("gate", "accepted", "same", "further"),
    [
        ("breaking", renamed_input("a"), renamed_input("a", 1), renamed_input("b")),
        ("size", small(layers=3), small(1, layers=3), small(layers=4)),
        ("nan", with_nan(), with_nan(1), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_accepted_change_passes_and_a_further_one_fails(
    production, registry, checkout, ci, gate, accepted, same, further
):
    checkout.export(accepted)
    assert ci() == [gate]
    ci(gate, record=True)
    if further:
        checkout.export(further)
        assert ci() == [gate]
        assert "since search/bert:2 was accepted" in ci.models[0].gates[0].message
    checkout.export(same)
    assert ci() == []
    registry.delete("search/bert:2")
    assert ci() == [gate]


def test_a_version_that_was_pushed_past_the_gates_is_no_acceptance(production, registry, checkout, ci):
    checkout.export(small(batch=1))
    registry.push("exports/bert", bundle=True, name="search/bert")
    assert ci() == ["breaking"]


def test_an_acceptance_ends_when_production_moves_past_it(production, registry, checkout, ci):
    checkout.export(small(batch=1))
    ci("breaking", record=True)
    checkout.export(small(1))
    ci(record=True, aliases="production")
    checkout.export(small(batch=1))
    assert ci() == ["breaking"]


def test_a_model_cannot_creep_away_from_what_was_accepted(production, checkout, ci):
    def review(accuracy, *accept):
        checkout.export(small(int(accuracy * 1000)))
        return ci(*accept, record=True, metrics={"accuracy": accuracy}, require="accuracy>=baseline-0.01")

    assert [review(0.8), review(0.8, "metrics"), review(0.792), review(0.784)] == [["metrics"], [], [], ["metrics"]]


def test_outputs_must_agree_with_the_accepted_version(production, checkout, ci):
    checkout.export(small(activation="Tanh"))
    assert ci(run=True) == ["outputs"]
    ci("outputs", run=True, record=True)
    checkout.export(small(activation="Tanh", producer_name="other"))
    assert ci(run=True) == []
    checkout.export(small(activation="Sigmoid"))
    assert ci(run=True) == ["outputs"]


def test_outputs_that_are_held_to_less_against_the_accepted_version_are_not_accepted(production, checkout, ci):
    def tuned(factor):
        model = small(activation="Identity")
        for tensor in model.graph.initializer[2:]:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), tensor.name))
        return model

    checkout.export(small(activation="Identity"))
    ci("outputs", run=True, record=True, aliases="production")
    checkout.export(tuned(-1.01))
    assert ci(run=True) == ["outputs"]
    ci("outputs", run=True, record=True)
    checkout.export(small())  # production's weights in a wrong graph, and a mere fine-tune of the accepted version
    assert ci(run=True) == ["outputs"]


def test_a_bundles_graphs_are_accepted_one_by_one(production, checkout, ci):
    checkout.export(small(1), "exports/bert/decoder.onnx")
    ci("size", record=True, aliases="production")
    checkout.export(small(1, batch=1), "exports/bert/decoder.onnx")
    assert ci("breaking:model.onnx") == ["breaking:decoder.onnx"]
    ci("breaking:decoder.onnx", record=True)
    checkout.export(small(batch=1))
    assert ci() == ["breaking:model.onnx"]


def test_with_several_models_a_value_admits_one_of_them(checkout, ci):
    both = {"paths": ["exports/a", "exports/b"], "against": "latest"}
    for layers in (2, 3):
        for name in "ab":
            checkout.export(small(layers=layers), f"exports/{name}/model.onnx")
            write(checkout, f"{name}/config.json", str(layers))
        needed = ci(record=True, **both)
    assert needed == ["files:exports/a/config.json", "size:exports/a", "files:exports/b/config.json", "size:exports/b"]
    assert ci(*needed[:2], **both) == needed[2:]
    assert ci(*needed, **both) == []


def test_lists_and_commas_in_file_names(cli):
    expected = [("size", None), ("files", "a, b.txt"), ("files", "C:/c"), ("nan", None)]
    assert parse_acceptances(["Size, files:a, b.txt,files:C:/c,nan"]) == expected
    for wrong in ("files:", "file:a.txt", "size,braking"):
        cli("ci", "exports", "--accept", wrong, status=2)


def test_what_counts_as_documentation():
    assert all(map(is_documentation, ["README", "readme.txt", "docs/usage.md", "LICENSE-MIT", "a.metrics.json"]))
    others = ["vocab.txt", "license_plates.txt", "system_prompt.md", "readme.py", "docs/config.json"]
    assert not any(map(is_documentation, others))
