"""When `registry ci` records, under which names, and against what."""

import pytest

from tests.ci.checkout import SYSTEMS, small
from tests.support.models import save


def statuses(review):
    return {model["name"]: model["status"] for model in review["models"]}


@pytest.mark.parametrize("system", SYSTEMS)
def test_only_the_main_branch_records(registry, checkout, cli, system):
    checkout.export()
    # A fork's branch and a tag may be called what the main branch is.
    for kind, branch in (("review", "trunk"), ("tag", "trunk"), ("branch", "faster")):
        checkout.job(system, kind, branch, default="trunk")
        assert statuses(cli.json("ci", "exports")) == {"search/bert": "passed"}
    assert not registry.models()
    checkout.job(system, "branch", "trunk", default="trunk")
    assert statuses(cli.json("ci", "exports")) == {"search/bert": "recorded"}


@pytest.mark.parametrize("event", ["pull_request_target", "issue_comment", "merge_group"])
def test_github_events_of_a_pull_request_with_the_main_branchs_ref(checkout, cli, event):
    checkout.export()
    checkout.job("github", GITHUB_EVENT_NAME=event)
    assert not cli.json("ci", "exports")["recording"]


@pytest.mark.parametrize(
    ("event", "branch", "records"), [("pull_request", "main", False), ("push", "faster", False), ("push", "main", True)]
)
def test_a_workflow_that_follows_another_goes_by_the_first(checkout, cli, event, branch, records):
    checkout.export()
    first = {"workflow_run": {"event": event, "head_branch": branch, "head_sha": checkout.head}}
    checkout.job("github", event=first, GITHUB_EVENT_NAME="workflow_run")
    assert cli.json("ci", "exports")["recording"] is records


@pytest.mark.parametrize("payload", ["", "[]", "{}", '{"repository": null, "workflow_run": null}'])
def test_a_github_event_that_names_no_main_branch(checkout, cli, tmp_path, payload):
    checkout.export()
    checkout.job("github")
    (tmp_path / "event.json").write_text(payload)
    assert cli.json("ci", "exports")["recording"]


@pytest.mark.parametrize("variable", ["ghprbPullId", "gitlabMergeRequestId"])
def test_a_pull_request_built_by_a_jenkins_plugin(checkout, cli, variable):
    checkout.export()
    checkout.job("jenkins", BRANCH_NAME="", GIT_BRANCH="origin/main", **{variable: "3"})
    assert not cli.json("ci", "exports")["recording"]


def test_outside_ci_the_branch_decides_unless_told(checkout, cli):
    def records(*options):
        return cli.json("ci", "exports", *options)["recording"]

    checkout.export()
    assert (records("--no-record"), records("--main-branch", "trunk"), records()) == (False, False, True)
    checkout.git("checkout", "-b", "trunk")
    assert (records(), records("--main-branch", "trunk"), records("--record")) == (False, True, True)


def test_a_read_token_reports_on_a_pull_request_and_cannot_record(server, as_role, checkout, cli):
    server.local.push(checkout.export(), name="search/bert")
    checkout.export(small(1))
    as_role("read")
    checkout.job("github", "review", "faster")
    (model,) = cli.json("ci", "exports", "--target", "onnxruntime@1.20")["models"]
    assert (model["status"], model["baseline"], model["diff"]["changes"]) == ("passed", "search/bert:1", ["weights"])
    assert statuses(cli.json("ci", "exports", "--record", status=1)) == {"search/bert": "error"}
    assert server.local.show("search/bert").version == 1


def test_a_wrong_token_is_not_taken_for_no_baseline(as_role, checkout, cli, monkeypatch):
    as_role("read")
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", "wrong")
    checkout.export()
    assert cli.json("ci", "exports", "--no-record", status=1)["error"]["code"] == "unauthorized"


def test_the_baseline_is_the_latest_or_an_alias(registry, checkout, cli):
    registry.push(small(), name="search/bert", alias="production")
    registry.push(small(batch=1), name="search/bert")
    checkout.export(small(1, batch=1))
    command = ["ci", "exports", "--no-record"]
    assert cli.json(*command)["models"][0]["baseline"] == "search/bert:2"
    assert cli.json(*command, "--against", "production", status=3)["models"][0]["baseline"] == "search/bert:1"


@pytest.mark.parametrize(("aliases", "message"), [(["production"], "It has production."), ([], "It has none yet.")])
def test_a_model_without_the_alias_is_compared_with_its_latest(registry, checkout, cli, aliases, message):
    command = ["ci", "exports", "--no-record", "--against", "prodution"]
    checkout.export(small(batch=1))
    assert "It is new: there is no baseline" in cli(*command).stdout
    registry.push(small(), name="search/bert", alias=aliases)
    report = cli(*command, status=3).stdout
    assert f"search/bert has no alias prodution. {message}" in report and "It is new" not in report
    (model,) = cli.json(*command, status=3)["models"]
    assert (model["baseline"], model["warnings"][0]["code"]) == ("search/bert:1", "no-such-alias")


def test_a_model_that_is_all_in_the_trash_passes_as_new(registry, checkout, cli):
    registry.push(small(width=8), name="search/bert")
    registry.delete("search/bert", all_versions=True)
    checkout.export()
    assert cli.json("ci", "exports")["models"][0]["version"] == 2


@pytest.mark.parametrize(
    ("paths", "message"), [(["."], "no .onnx file"), (["gone"], "does not exist"), ([], "Say where")]
)
def test_no_model_is_an_error(checkout, cli, paths, message):
    assert message in cli("ci", *paths, status=1).stderr


def test_a_model_that_fails_or_is_unreadable_does_not_hold_up_the_rest(registry, checkout, cli):
    checkout.export(small(ir=10), "exports/a.onnx")
    (checkout.path / "exports/b.onnx").write_text("not a model")
    checkout.export(path="exports/c.onnx")
    review = cli.json("ci", "exports", "--target", "onnxruntime@1.16", status=1)
    assert statuses(review) == {"search/a": "failed", "search/b": "error", "search/c": "recorded"}
    assert [model.name for model in registry.models()] == ["search/c"]


def test_what_is_recorded_has_its_labels(registry, checkout, cli):
    checkout.export()
    cli("ci", "exports", "--alias", "staging", "--tag", "team=nlp", "--metric", "f1=0.9", "-m", "Nightly")
    version = registry.show("search/bert:staging")
    assert (version.tags, version.metrics, version.message) == ({"team": "nlp"}, {"f1": 0.9}, "Nightly")


@pytest.mark.parametrize(
    "wrong", [["--alias", "latest"], ["--against", "a b"], ["--target", "nowhere"], ["--name", "a/b/c"]], ids=" ".join
)
def test_a_mistake_shows_on_the_pull_request_and_not_after_the_merge(checkout, cli, wrong):
    checkout.export()
    assert wrong[1] in cli("ci", "exports", "--no-record", *wrong, status=1).stderr


@pytest.mark.parametrize(
    ("files", "arguments", "names"),
    [
        (["exports/bert/model.onnx"], ["exports/bert"], ["search/bert"]),
        (["exports/bert/model.onnx"], [".", "exports/bert/model.onnx"], ["search/bert"]),
        (["a/model.onnx", "b/model.onnx"], ["a/model.onnx", "b/model.onnx"], ["search/a", "search/b"]),
        (["exports/My Model (1).onnx"], ["exports"], ["search/my-model-1"]),
        (["exports/model.onnx"], ["exports/model.onnx"], ["search/model"]),
        (["exports/model.onnx"], ["exports"], ["search/model"]),
        (["exports/a.onnx", "exports/b.onnx"], ["exports", "--bundle"], ["search/model"]),
        (["exports/a.onnx"], ["exports", "--prefix", "nlp"], ["nlp/a"]),
        (["exports/a.onnx"], ["exports", "--prefix", ""], ["a"]),
        (["exports/a.onnx"], ["exports", "--name", "bert"], ["bert"]),
    ],
)
def test_derived_names(checkout, cli, files, arguments, names):
    for file in files:
        checkout.export(path=file)
    assert [model["name"] for model in cli.json("ci", "--no-record", *arguments)["models"]] == names


def test_names_start_with_an_ssh_remotes_and_never_with_the_folders(checkout, cli, tmp_path):
    save(small(), tmp_path / "outside/bert/model.onnx")
    checkout.git("remote", "set-url", "origin", "git@git.example:Ranking.git")
    assert list(statuses(cli.json("ci", "../outside/bert"))) == ["ranking/bert"]
    checkout.git("remote", "remove", "origin")
    assert cli.json("ci", "../outside/bert", status=1)["error"]["code"] == "unknown-prefix"


def test_two_models_cannot_share_a_name(registry, checkout, cli):
    checkout.export(path="exports/bert.onnx")
    checkout.export()
    assert cli.json("ci", "exports", status=1)["error"]["code"] == "name-clash"
    assert "there are 2" in cli("ci", "exports", "--name", "bert", status=1).stderr
    assert not registry.models()


def test_an_old_job_run_again_changes_nothing(server, as_role, checkout, cli):
    def run(commit, model, *options):
        checkout.git("checkout", "--detach", commit)
        checkout.job("gitlab", CI_COMMIT_SHA=commit)
        checkout.export(model)
        (reviewed,) = cli.json("ci", "exports", "--alias", "production", *options)["models"]
        return reviewed["status"], reviewed["version"]

    as_role("write")
    registry, old, new = server.local, checkout.head, checkout.commit()
    assert run(old, small(width=8)) == ("recorded", 1)
    assert run(new, small(), "--accept", "breaking,size") == ("recorded", 2)

    log = registry.log()
    assert run(old, small(width=8)) == ("already-recorded", 1)
    assert (registry.show("search/bert").version, registry.log()) == (2, log)

    registry.rollback("search/bert", "production")
    log = registry.log()
    assert run(new, small()) == ("already-recorded", 2)
    assert (registry.show("search/bert:production").version, registry.log()) == (1, log)


def test_a_commit_that_kept_the_weights_is_remembered_too(registry, checkout, cli):
    commits = []
    for seed in (0, 0, 1):
        commits.append(checkout.commit())
        checkout.export(small(seed))
        cli("ci", "exports")
    checkout.git("reset", "--hard", commits[1])
    checkout.export(small(0))
    assert statuses(cli.json("ci", "exports")) == {"search/bert": "already-recorded"}
    checkout.git("commit", "--allow-empty", "--message=Revert")
    assert cli.json("ci", "exports")["models"][0]["version"] == 3


def test_files_that_are_left_out_are_reported_and_a_bundle_keeps_them(registry, checkout, cli):
    for name in ("enc", "clf"):
        checkout.export(small(width=32), f"exports/{name}/model.onnx", external="weights.bin")
        (checkout.path / f"exports/{name}/tokenizer.json").write_text(f'"{name}"')
    command = ["ci", "exports", "--no-record"]
    assert cli.json(*command)["left_out"] == ["exports/clf/tokenizer.json", "exports/enc/tokenizer.json"]
    for report in (cli(*command, "--report", "report.md").stdout, (checkout.path / "report.md").read_text("utf-8")):
        assert "Left out" in report and "exports/enc/tokenizer.json" in report and "--bundle" in report
    assert cli.json(*command, "--attach", "exports/enc/tokenizer.json")["left_out"] == ["exports/clf/tokenizer.json"]

    assert "Left out" not in cli("ci", "--bundle", "exports/enc", "exports/clf").stdout
    for name in ("enc", "clf"):
        assert "tokenizer.json" in [file.path for file in registry.show(f"search/{name}").files]
    (checkout.path / "pyproject.toml").write_text(
        '[tool.onnx-registry]\npaths = ["exports/enc", "exports/clf"]\nbundle = true\n'
    )
    assert [model["status"] for model in cli.json("ci")["models"]] == ["already-recorded"] * 2


def test_no_bundle_is_advised_for_a_hidden_file(checkout, cli):
    checkout.export()
    (checkout.path / "exports/.gitkeep").touch()
    report = cli("ci", "exports").stdout
    assert "exports/.gitkeep" in report and "--bundle" not in report
