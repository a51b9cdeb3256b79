"""Jobs whose checkout is not what their variables say, or cannot be read by git."""

import pytest

from tests.ci.checkout import SYSTEMS, Checkout, small


@pytest.fixture(params=["missing", "refusing"])
def break_git(request, monkeypatch, tmp_path):
    """A function that makes git fail from then on, and returns the advice to expect."""

    def apply():
        if request.param == "missing":
            monkeypatch.setenv("PATH", str(tmp_path))
            return "Install git"
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        return "--add safe.directory"

    return apply


def pushed_from(registry, path):
    registry.push(path, name="plain")
    provenance = registry.log("plain")[0].provenance
    return provenance.get("commit"), provenance.get("branch")


def refusal(cli, code, *arguments):
    error = cli.json("ci", *arguments or ["exports"], status=1)["error"]
    assert error["code"] == code
    return error["message"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_detached_checkout_of_another_commit_is_not_main(registry, checkout, cli, system):
    checkout.job(system)
    checkout.git("checkout", "--detach")
    other, model = checkout.commit(), checkout.export()
    assert other[:12] in refusal(cli, "unknown-branch")
    assert not registry.models()
    assert pushed_from(registry, model) == (other, None)
    cli("ci", "exports", "--record")
    provenance = registry.show("search/bert").provenance
    assert provenance["commit"] == other and "branch" not in provenance


@pytest.mark.parametrize(("kind", "branch"), [("review", "faster"), ("branch", "faster"), ("tag", "v1")])
def test_a_job_that_would_not_record_needs_no_branch(checkout, cli, break_git, kind, branch):
    checkout.job("gitlab", kind, branch)
    checkout.commit()
    checkout.export()
    assert not cli.json("ci", "exports")["recording"]
    break_git()
    assert not cli.json("ci", "exports")["recording"]


def test_a_tag_does_not_record_with_main_checked_out(checkout, cli):
    checkout.job("github", "tag", "v1")
    checkout.git("checkout", "main")
    checkout.export()
    assert not cli.json("ci", "exports")["recording"]


def test_the_remote_branch_confirms_a_job_that_names_no_commit(registry, checkout, cli):
    checkout.job("jenkins", GIT_COMMIT="")
    checkout.export()
    refusal(cli, "unknown-branch")
    checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
    cli("ci", "exports")
    assert registry.show("search/bert").provenance["branch"] == "main"


@pytest.mark.parametrize("system", SYSTEMS)
def test_without_git_another_branch_does_not_get_mains_commit(registry, checkout, cli, break_git, caplog, system):
    checkout.job(system)
    checkout.git("checkout", "-b", "faster")
    checkout.commit()
    model, advice = checkout.export(), break_git()
    assert advice in refusal(cli, "unknown-branch")
    assert not registry.models()
    assert pushed_from(registry, model) == (None, None)
    assert advice in caplog.text
    (reviewed,) = cli.json("ci", "exports", "--record")["models"]
    assert advice in reviewed["warnings"][0]["message"]
    assert not {"commit", "branch"} & {*registry.show("search/bert").provenance}


@pytest.mark.parametrize("system", SYSTEMS)
def test_without_git_the_jobs_own_checkout_still_records(registry, checkout, cli, break_git, system):
    checkout.job(system)
    checkout.export()
    break_git()
    cli("ci", "exports")
    provenance = registry.show("search/bert").provenance
    assert (provenance["commit"], provenance["branch"]) == (checkout.head, "main")


def test_outside_ci_an_unreadable_checkout_stops_it(checkout, cli, break_git):
    checkout.export()
    advice = break_git()
    assert advice in refusal(cli, "unknown-prefix")
    assert advice in refusal(cli, "unknown-branch", "exports", "--prefix", "search")


@pytest.mark.parametrize("checks_out_head", [False, True])
@pytest.mark.parametrize("branch", ["main", "faster"])
def test_a_workflow_run_has_the_first_runs_commit(registry, checkout, cli, branch, checks_out_head):
    first = checkout.head
    checkout.commit()
    event = {"workflow_run": {"event": "push", "head_branch": branch, "head_sha": first}}
    checkout.job("github", event=event, GITHUB_EVENT_NAME="workflow_run")
    if checks_out_head:
        checkout.git("checkout", "--detach", first)
    assert pushed_from(registry, checkout.export()) == (first, branch)
    assert cli.json("ci", "exports")["recording"] is (branch == "main")


@pytest.mark.parametrize("event", [{}, {"workflow_run": {"event": "workflow_run", "head_branch": "main"}}])
def test_a_workflow_run_of_unknown_origin_is_not_main(registry, checkout, cli, event):
    checkout.job("github", event=event, GITHUB_EVENT_NAME="workflow_run")
    assert pushed_from(registry, checkout.export()) == (None, None)
    refusal(cli, "unknown-branch")


def test_pull_request_target_pairs_each_commit_with_its_own_branch(registry, checkout):
    base = checkout.head
    checkout.git("checkout", "--detach")
    head = checkout.commit()
    checkout.git("checkout", "main")
    variables = {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_HEAD_REF": "faster", "GITHUB_SHA": base}
    checkout.job("github", event={"pull_request": {"head": {"sha": head}}}, **variables)
    assert pushed_from(registry, checkout.export()) == (base, "main")
    checkout.git("checkout", "--detach", head)
    assert pushed_from(registry, checkout.export(small(1))) == (head, "faster")


@pytest.mark.parametrize(("repository", "records"), [("acme/search", False), ("acme/submodule.git", True)])
def test_a_second_checkout_of_the_project_has_its_own_branch(checkout, cli, monkeypatch, repository, records):
    checkout.job("github")
    inner = Checkout(checkout.path / "inner", monkeypatch, f"https://git.example/{repository}")
    inner.git("checkout", "-b", "faster")
    inner.commit()
    inner.export()
    assert cli.json("ci", "inner/exports")["recording"] is records


def test_jenkins_without_git_does_not_name_models_after_its_workspace(registry, checkout, cli, break_git):
    registry.push(small(), name="search/bert")
    checkout.job("jenkins", "review", "faster", GIT_URL="", GIT_COMMIT="")
    checkout.export(small(batch=1))
    break_git()
    assert "--prefix" in refusal(cli, "unknown-prefix")
    cli("ci", "exports", "--prefix", "search", status=3)
    cli("ci", "exports", "--name", "search/bert", status=3)


def test_a_renamed_fork_does_not_make_models_new(checkout, cli):
    checkout.job("github", "review", "faster")
    checkout.git("remote", "set-url", "origin", "https://git.example/ada/fork")
    checkout.commit()
    checkout.export()
    assert "fork and search" in refusal(cli, "unknown-prefix")


def test_jenkins_with_no_branch_is_told_what_to_set(checkout, cli):
    checkout.job("jenkins", BRANCH_NAME="", GIT_BRANCH="")
    checkout.export()
    assert "BRANCH_NAME" in refusal(cli, "unknown-branch")


@pytest.mark.parametrize("path", ["../exports/model.onnx", "../exports"])
@pytest.mark.parametrize("has_git", [True, False])
def test_the_workspaces_folder_is_no_name_from_a_subfolder(checkout, cli, monkeypatch, path, has_git):
    workspace = checkout.path.with_name("search_PR-12")
    checkout.job("jenkins", "review", "faster", WORKSPACE=workspace)
    checkout.export(path="exports/model.onnx")
    checkout.path.rename(workspace)
    if not has_git:
        (workspace / ".git").rename(workspace.parent / "git")
    (workspace / "tools").mkdir()
    monkeypatch.chdir(workspace / "tools")
    assert cli.json("ci", path)["models"][0]["name"] == "search/model"
