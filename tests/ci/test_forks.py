"""A fork's pull request, which gets no secrets."""

import pytest

from registry import Registry
from tests.ci.checkout import SYSTEMS, small
from tests.ci.test_gates import failed_gates, with_nan


def pull_request(checkout, system="github", *, fork=True, **more):
    event = {"pull_request": {"head": {"repo": {"full_name": "bo/search" if fork else "acme/search"}}}}
    variables = {
        "gitlab": {
            "CI_MERGE_REQUEST_PROJECT_ID": 1,
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": 2 if fork else 1,
            "CI_PROJECT_ID": 2 if fork else 1,
        },
        "jenkins": {"CHANGE_FORK": "bo" if fork else ""},
    }
    checkout.job(system, "review", "faster", event=event, **variables.get(system, {}) | more)


@pytest.fixture
def no_token(server, as_role, checkout, monkeypatch):
    server.local.push(small(batch=1), name="search/bert")
    as_role("read")
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", "")
    checkout.export()


@pytest.mark.parametrize("system", SYSTEMS)
def test_only_a_fork_may_lack_the_token(no_token, checkout, cli, system):
    pull_request(checkout, system)
    review = cli.json("ci", "exports", "--record")
    (model,) = review["models"]
    assert (review["recording"], review["without_registry"], model["baseline"]) == (False, True, None)
    assert "fork" in review["reason"] and model["run"]["graphs"][0]["verdict"] == "runs"
    pull_request(checkout, system, fork=False)
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "unauthorized"


def test_a_fork_is_still_held_to_what_needs_no_baseline(no_token, checkout, cli):
    checkout.export(with_nan())
    pull_request(checkout)
    review = cli.json("ci", "exports", "--target", "onnxruntime@1.20", "--target", "phone", status=3)
    (model,) = review["models"]
    assert failed_gates(review) == ["nan", "runs"] and len(model["check"]["targets"]) == 1
    assert "The target phone was not checked" in model["warnings"][0]["message"]


def test_a_job_that_gets_secrets_must_have_the_right_token(no_token, as_role, checkout, cli, monkeypatch):
    pull_request(checkout, GITHUB_EVENT_NAME="pull_request_target")
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "unauthorized"
    pull_request(checkout)
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", "wrong")
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "unauthorized"
    as_role("read")
    assert cli.json("ci", "exports", "--no-run")["models"][0]["baseline"] == "search/bert:1"


def test_a_fork_with_no_address_makes_no_registry(checkout, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_REGISTRY_URL", "")
    for name in ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "data"))
    checkout.export()
    pull_request(checkout)
    assert cli.json("ci", "exports")["without_registry"]
    assert not list(tmp_path.rglob("registry.db"))


def test_a_forks_merge_request_that_runs_in_the_project_needs_the_token(no_token, checkout, cli):
    pull_request(checkout, "gitlab", CI_PROJECT_ID=1)
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "unauthorized"


def test_dependabot_is_told_where_its_token_goes(no_token, as_role, checkout, cli):
    pull_request(checkout, fork=False, GITHUB_ACTOR="dependabot[bot]")
    error = cli.json("ci", "exports", status=1)["error"]
    assert error["code"] == "unauthorized" and "Dependabot secrets" in error["message"]
    as_role("read")
    assert cli.json("ci", "exports", "--no-run")["models"][0]["baseline"] == "search/bert:1"


def test_a_fork_that_has_the_database_and_store_gets_its_baseline(team_stack, checkout, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_REGISTRY_URL", "")
    for name in ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "data"))
    with Registry.open() as registry:
        registry.push(small(batch=1), name="search/bert")
    checkout.export()
    pull_request(checkout)
    assert cli.json("ci", "exports", "--no-run")["models"][0]["baseline"] == "search/bert:1"


def test_dependabot_fails_if_the_address_is_a_secret_too(checkout, cli, monkeypatch, tmp_path):
    for name in ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "data"))
    checkout.export()
    pull_request(checkout, fork=False, GITHUB_ACTOR="dependabot[bot]")
    monkeypatch.setenv("ONNX_REGISTRY_URL", "")
    assert "ONNX_REGISTRY_URL is empty" in cli.json("ci", "exports", status=1)["error"]["message"]
    monkeypatch.delenv("ONNX_REGISTRY_URL")  # a workflow that uses no registry
    assert cli.json("ci", "exports", "--no-run")["passed"]
