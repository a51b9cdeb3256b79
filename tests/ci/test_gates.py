"""Each gate, in `registry ci` and in a promotion."""

import sys

import numpy as np
import pytest
from onnx import numpy_helper

from registry.ci import promote
from registry.records.errors import Conflict
from tests.ci.checkout import small

OLD_RUNTIME = "onnxruntime@1.16"


def with_nan(seed=0):
    model = small(seed)
    values = numpy_helper.to_array(model.graph.initializer[0]).copy()
    values[0, 0] = np.nan
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(values, "w0"))
    return model


def failed_gates(review):
    return [gate["gate"] for model in review["models"] for gate in model["gates"]]


CHANGES = {
    "breaking": (small(batch=1), "a"),
    "target": (small(ir=10), "a"),
    "nan": (with_nan(), "a"),
    "files": (small(), "b"),
    "size": (small(layers=3), "a"),
}


@pytest.mark.parametrize("gate", CHANGES)
def test_a_gate_stops_a_model_until_it_is_accepted(registry, checkout, cli, gate):
    command = ["ci", "exports", "--target", OLD_RUNTIME, "--attach", "vocab.txt", "--no-run"]
    (vocabulary := checkout.path / "vocab.txt").write_text("a")
    checkout.export()
    cli(*command)
    checkout.export(CHANGES[gate][0])
    vocabulary.write_text(CHANGES[gate][1])

    assert failed_gates(cli.json(*command, status=3)) == [gate]
    (model,) = cli.json(*command, "--accept", ",".join(CHANGES.keys() - {gate}), status=3)["models"]
    assert model["gates"][0]["accept"] == ["files:vocab.txt" if gate == "files" else gate]
    assert registry.show("search/bert").version == 1

    cli(*command, "--accept", ",".join(CHANGES))
    entry = registry.log("search/bert")[0]
    assert (entry.version, entry.accepted) == (2, [gate])
    assert f"accepted {gate}" in cli("log", "search/bert").stdout


@pytest.mark.parametrize("gate", CHANGES)
def test_the_same_gate_stops_a_promotion(registry, checkout, cli, gate):
    for model, words in ((small(), "a"), CHANGES[gate]):
        (checkout.path / "vocab.txt").write_text(words)
        registry.push(checkout.export(model), name="bert", attach="vocab.txt")
    registry.set_alias("bert:1", "production")
    command = ["alias", "set", "bert:2", "production"]

    refusal = cli(*command, "--fail-on", ",".join(CHANGES), "--target", OLD_RUNTIME, status=3).stderr
    assert [line.split(":")[0].strip() for line in refusal.splitlines()[1:]] == [gate]
    assert registry.show("bert:production").version == 1
    loading = "onnxruntime@1.20" if gate == "target" else OLD_RUNTIME
    cli(*command, "--fail-on", ",".join(CHANGES.keys() - {gate}), "--target", loading)
    assert registry.show("bert:production").version == 2


@pytest.mark.parametrize(
    ("gate", "model"),
    [
        ("weights", small(1)),
        ("graph", small(activation="Tanh")),
        ("metadata", small(producer_name="other")),
        ("interface", small(batch="n")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_gates_stop_a_model_only_when_picked(checkout, cli, gate, model):
    checkout.export(small(batch=1) if gate == "interface" else small())
    cli("ci", "exports")
    checkout.export(model)
    assert failed_gates(cli.json("ci", "exports", "--fail-on", gate, status=3)) == [gate]
    assert cli.json("ci", "exports", "--no-run")["models"][0]["version"] == 2


def test_new_weights_in_external_data_are_not_a_changed_attachment(checkout, cli):
    for seed in (0, 1):
        checkout.export(small(seed), external="weights.bin")
        assert cli.json("ci", "exports")["models"][0]["version"] == seed + 1


def test_an_attachment_that_comes_or_goes_is_a_change(checkout, cli):
    checkout.export()
    (checkout.path / "vocab.txt").write_text("a")
    cli("ci", "exports")
    assert "vocab.txt added" in cli("ci", "exports", "--attach", "vocab.txt", status=3).stdout
    cli("ci", "exports", "--attach", "vocab.txt", "--accept", "files")
    checkout.commit()
    assert "vocab.txt removed" in cli("ci", "exports", status=3).stdout


def test_nans_stop_a_first_version_and_are_not_new_in_the_next(checkout, cli):
    checkout.export(with_nan())
    assert failed_gates(cli.json("ci", "exports", status=3)) == ["nan", "runs"]
    cli("ci", "exports", "--accept", "nan,runs")
    checkout.export(with_nan(1))
    assert failed_gates(cli.json("ci", "exports", "--no-run")) == []


def test_models_are_run_unless_told_not_to(checkout, cli):
    checkout.export()
    assert cli.json("ci", "exports")["models"][0]["run"]["graphs"][0]["verdict"] == "runs"
    checkout.export(small(activation="Tanh"))
    assert failed_gates(cli.json("ci", "exports", status=3)) == ["outputs"]
    (model,) = cli.json("ci", "exports", "--no-run")["models"]
    assert (model["gates"], model["run"]) == ([], None)


def test_without_onnxruntime_it_stops_and_names_the_ways_out(registry, checkout, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    checkout.export()
    refusal = cli("ci", "exports", status=1).stderr
    assert "onnx-registry[run]" in refusal and "--no-run" in refusal and not registry.models()
    assert cli.json("ci", "exports", "--no-run")["models"][0]["status"] == "recorded"


def test_growth_may_reach_the_limit_but_not_pass_it(checkout, cli):
    model = checkout.export()
    command = ["ci", "exports", "--attach", "padding", "--fail-on", "size"]

    def pad_to(size):
        (checkout.path / "padding").write_bytes(bytes(size - model.stat().st_size))

    pad_to(10_000)
    cli(*command)
    pad_to(11_001)
    assert failed_gates(cli.json(*command, status=3)) == ["size"]
    pad_to(11_000)
    assert failed_gates(cli.json(*command, "--max-growth", 0, status=3)) == ["size"]
    assert failed_gates(cli.json(*command)) == []


def test_a_bundle_that_loses_a_graph_or_gains_one_with_nans(checkout, cli):
    command = ["ci", "exports/whisper", "--bundle", "--fail-on", "breaking,nan"]
    checkout.export(path="exports/whisper/encoder.onnx")
    decoder = checkout.export(small(1), "exports/whisper/decoder.onnx")
    assert [model["name"] for model in cli.json(*command)["models"]] == ["search/whisper"]
    extra = checkout.export(with_nan(), "exports/whisper/extra.onnx")
    assert failed_gates(cli.json(*command, status=3)) == ["nan"]
    extra.unlink()
    decoder.unlink()
    assert failed_gates(cli.json(*command, status=3)) == ["breaking"]


def test_a_promotion_allows_the_projects_growth(registry, checkout, cli):
    registry.push(small(layers=20), name="bert", alias="production")
    registry.push(small(layers=21), name="bert")
    registry.push(small(layers=30), name="bert")
    settings = checkout.path / "pyproject.toml"
    settings.write_text("tool.onnx-registry.max-growth = 1")
    assert "1% is allowed" in cli("alias", "set", "bert:2", "production", "--fail-on", "size", status=3).stderr
    settings.write_text("tool.onnx-registry.max-growth = 60")
    assert cli.json("alias", "set", "bert:3", "production", "--fail-on", "size")["version"] == 3


def test_a_growth_of_nan_does_not_turn_the_size_gate_off(checkout, cli):
    checkout.export()
    assert cli.json("ci", "exports", "--max-growth", "nan", status=1)["error"]["code"] == "bad-setting"


def test_a_first_promotion_is_held_to_targets_and_nans(registry, cli):
    registry.push(small(ir=10), name="bert")
    registry.push(with_nan(), name="bert")
    assert OLD_RUNTIME in cli("alias", "set", "bert:1", "production", "--target", OLD_RUNTIME, status=3).stderr
    cli("alias", "set", "bert:2", "production", "--fail-on", "nan", status=3)
    cli("alias", "set", "bert:1", "production", "--fail-on", "breaking,nan", "--target", "onnxruntime@1.20")
    assert registry.show("bert:production").version == 1


def test_a_promotion_fails_if_the_alias_moves_while_it_is_judged(registry, monkeypatch):
    for seed in range(3):
        registry.push(small(seed), name="bert")
    registry.set_alias("bert:1", "production")

    def overtaken(*_):
        registry.set_alias("bert:3", "production")
        return {}

    monkeypatch.setattr(promote, "find_failures", overtaken)
    with pytest.raises(Conflict):
        registry.set_alias("bert:2", "production", fail_on="breaking")
    assert registry.show("bert:production").version == 3


def test_a_promotion_through_a_server(server, as_role, cli):
    server.local.push(small(), name="bert", alias="production")
    server.local.push(small(batch=1), name="bert", alias="staging")
    as_role("write")
    command = ["alias", "set", "bert:staging", "production", "--target", OLD_RUNTIME, "--fail-on"]
    assert cli.json(*command, "breaking", status=3)["error"]["code"] == "gate"
    cli(*command, "nan", "--expect", 2, status=1)
    assert cli.json(*command, "nan", "--expect", 1)["version"] == 2


def test_a_promotion_gated_on_no_target_is_refused(registry, cli):
    registry.push(small(), name="bert")
    assert "--target" in cli("alias", "set", "bert:1", "production", "--fail-on", "nan,target", status=1).stderr
    assert registry.show("bert").aliases == []
