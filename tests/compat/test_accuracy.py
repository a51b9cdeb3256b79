import warnings
from collections import Counter

import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from registry.compat.requirements import requirements_of
from tests.compat.oracle import check_on, load, target_of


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


def load_and_check(models, runtime):
    """Returns, for each model name, whether it really loads and the predicted verdict."""
    release, errors = load({name: path for name, (path, _) in models.items()}, runtime)
    target = target_of(release)
    results = {
        name: (error is None, check_on(models[name][1], target).verdict)
        for name, error in errors.items()
        if "locale" not in (error or "")
    }
    print(release, dict(Counter(results.values())))
    return results


def test_verdicts_on_the_conformance_models_match_real_loads(conformance, runtime):
    results = load_and_check(conformance, runtime)
    assert [name for name, result in results.items() if result == (True, "fails")] == []
    refused = [verdict for loads, verdict in results.values() if not loads]
    assert 0 < len(refused) < len(results) - 200
    assert refused.count("fails") >= 0.95 * len(refused)
    assert sum(verdict == "unknown" for _, verdict in results.values()) <= 0.02 * len(results)


def test_verdicts_on_real_exports_match_real_loads(exports, runtime):
    results = load_and_check(exports, runtime)
    assert results["model"] == (True, "loads")
    assert {*results.values()} <= {(True, "loads"), (False, "fails")}, results
