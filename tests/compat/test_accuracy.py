from collections import Counter

from tests.compat.oracle import check_on, load, target_of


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
