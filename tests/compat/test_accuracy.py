import warnings
from collections import Counter

import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from registry.compat.requirements import requirements_of
from tests.compat.oracle import judged, load, target_of


@pytest.fixture(scope="module")
def conformance(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        cases = collect_testcases(None)
    assert len(cases) > 2000
    for case in cases:
        onnx.save(case.model, folder / f"{case.name}.onnx")
    return {case.name: (folder / f"{case.name}.onnx", requirements_of(case.model)) for case in cases}


@pytest.fixture(scope="module")
def exports(real_export):
    paths = {name: real_export(f"onnx/{name}.onnx") for name in ("model", "model_quantized")}
    return {name: (path, requirements_of(onnx.load(path))) for name, path in paths.items()}


def outcomes(models, runtime):
    """By name: whether it loads, and the verdict."""
    release, errors = load({name: path for name, (path, _) in models.items()}, runtime)
    target = target_of(release)
    found = {
        name: (error is None, judged(models[name][1], target).verdict)
        for name, error in errors.items()
        if "locale" not in (error or "")
    }
    print(release, dict(Counter(found.values())))
    return found


def test_verdicts_on_the_conformance_models_match_real_loads(conformance, runtime):
    found = outcomes(conformance, runtime)
    assert [name for name, outcome in found.items() if outcome == (True, "fails")] == []
    refused = [verdict for loads, verdict in found.values() if not loads]
    assert 0 < len(refused) < len(found) - 200
    assert refused.count("fails") >= 0.95 * len(refused)
    assert sum(verdict == "unknown" for _, verdict in found.values()) <= 0.02 * len(found)


def test_verdicts_on_real_exports_match_real_loads(exports, runtime):
    found = outcomes(exports, runtime)
    assert found["model"] == (True, "loads")
    assert {*found.values()} <= {(True, "loads"), (False, "fails")}, found
