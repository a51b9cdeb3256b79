import pytest

from registry.ci.provenance import ProvenanceReader
from tests.ci.checkout import RUNS, SYSTEMS, Checkout, small
from tests.support.models import save

REMOTE = "https://git.example/acme/search.git"


def pushed(registry, path):
    registry.push(path, name="bert")
    return registry.show("bert").provenance


def test_an_untracked_export_leaves_the_tree_clean(registry, checkout, cli):
    expected = {"commit": checkout.head, "branch": "main", "repository": REMOTE, "dirty": False}
    assert pushed(registry, checkout.export()) == expected
    assert f"{checkout.head[:12]} on main of {REMOTE}" in cli("show", "bert").stdout


@pytest.mark.parametrize("staged", [False, True])
def test_an_edited_file_makes_the_tree_dirty(registry, checkout, staged):
    (checkout.path / "train.py").write_text("edited")
    if staged:
        checkout.git("add", "train.py")
    assert pushed(registry, checkout.export())["dirty"] is True


def test_a_detached_head_has_no_branch(registry, checkout):
    checkout.git("checkout", "--detach")
    assert pushed(registry, checkout.export()) == {"commit": checkout.head, "repository": REMOTE, "dirty": False}


def test_a_repository_with_no_commit_and_no_remote(registry, tmp_path, monkeypatch):
    empty = Checkout(tmp_path / "empty", monkeypatch, remote=None)
    assert pushed(registry, empty.export()) == {"branch": "main", "dirty": False}


def test_a_linked_work_tree_has_its_own_branch(registry, checkout, tmp_path):
    checkout.git("worktree", "add", "-b", "try/größer", str(tmp_path / "linked"))
    assert pushed(registry, save(small(), tmp_path / "linked/m.onnx"))["branch"] == "try/größer"


def test_a_file_outside_the_current_work_tree_has_none(registry, checkout, tmp_path):
    assert pushed(registry, save(small(), tmp_path / "m.onnx")) == {}


def test_a_push_works_without_git(registry, checkout, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert pushed(registry, checkout.export()) == {}


def test_a_push_works_in_a_broken_repository(registry, checkout):
    (checkout.path / ".git/HEAD").write_text("nonsense")
    assert pushed(registry, checkout.export()) == {}


def test_a_checkouts_own_monitor_is_not_run(registry, checkout):
    checkout.git("config", "core.fsmonitor", "touch ran #")
    assert pushed(registry, checkout.export())["commit"] == checkout.head
    assert not (checkout.path / "ran").exists()


def test_origin_is_preferred_and_any_remote_will_do(checkout):
    checkout.git("remote", "rename", "origin", "upstream")
    assert ProvenanceReader().of(checkout.path)["repository"] == REMOTE
    checkout.git("remote", "add", "origin", "https://git.example/ada/search")
    assert ProvenanceReader().of(checkout.path)["repository"] == "https://git.example/ada/search"


@pytest.mark.parametrize(
    ("remote", "kept"),
    [
        ("https://ada:s3cret@git.example/acme/search.git", REMOTE),
        ("https://s3cret@git.example/acme/search.git", REMOTE),
        ("https://ada@example.com:s3cret@git.example/acme/search.git", REMOTE),
        ("https://ada:s3%2Fcret@git.example/acme/search.git", REMOTE),
        ("https://ada:s3/cret@git.example/acme/search.git", REMOTE),
        ("https://ada:s3cret://x@git.example/acme/search.git", REMOTE),
        (f"{REMOTE}?private_token=s3cret", REMOTE),
        (f"{REMOTE}#s3cret", REMOTE),
        (f"{REMOTE}?token=s3cret&next=https://other.example", REMOTE),
        (f"{REMOTE}?user=ada@example.com&token=s3cret", None),
        ("https://ada:s3#cret@git.example/acme/search.git", None),
        ("ssh://ada:s3cret@git.example:2222/acme/search.git", "ssh://git.example:2222/acme/search.git"),
        ("https://ada:s3cret@[::1]:8443/search.git", "https://[::1]:8443/search.git"),
        ("git@git.example:acme/search.git", "git.example:acme/search.git"),
        ("/srv/git/search.git", "/srv/git/search.git"),
    ],
)
def test_a_remote_is_kept_without_its_credentials(checkout, remote, kept):
    checkout.git("remote", "set-url", "origin", remote)
    assert ProvenanceReader().of(checkout.path).get("repository") == kept


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_job_records_its_run_and_actor(registry, checkout, system):
    checkout.job(system, branch="release/2")
    assert pushed(registry, checkout.export()) == {
        "commit": checkout.head,
        "branch": "release/2",
        "repository": "https://git.example/acme/search",
        "dirty": False,
        "ci": system,
        "run": RUNS[system],
        "actor": "ada",
    }


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_pull_request_has_its_source_branch_and_a_tag_has_none(checkout, system):
    checkout.job(system, "review", "faster")
    assert ProvenanceReader().of(checkout.path)["branch"] == "faster"
    checkout.job(system, "tag", "v1")
    assert "branch" not in ProvenanceReader().of(checkout.path)


@pytest.mark.parametrize("branch", ["origin/main", "refs/remotes/origin/main", "refs/heads/main"])
def test_a_freestyle_jenkins_job_names_the_remote_branch(checkout, branch):
    checkout.job("jenkins", BRANCH_NAME="", GIT_BRANCH=branch)
    assert ProvenanceReader().of(checkout.path)["branch"] == "main"


def test_a_job_is_the_source_of_what_lies_outside_its_checkout_or_in_memory(registry, checkout, tmp_path):
    checkout.job("github")
    for model in (save(small(), tmp_path / "m.onnx"), small(1)):
        provenance = pushed(registry, model)
        assert (provenance["commit"], provenance["dirty"]) == (checkout.head, False)


def test_a_job_in_an_image_without_git_uses_the_jobs_variables(registry, checkout, monkeypatch, tmp_path):
    checkout.job("gitlab")
    monkeypatch.setenv("PATH", str(tmp_path))
    provenance = pushed(registry, checkout.export())
    assert (provenance["commit"], provenance["branch"], "dirty" in provenance) == (checkout.head, "main", False)


def test_a_job_that_checks_out_another_ref_records_what_it_built(registry, checkout):
    checkout.job("github")
    checkout.git("checkout", "-b", "faster")
    built = checkout.commit()
    provenance = pushed(registry, checkout.export())
    assert (provenance["commit"], provenance["branch"], provenance["run"]) == (built, "faster", RUNS["github"])


def test_each_push_keeps_its_own_and_search_finds_any(registry, checkout, cli):
    commits = []
    for seed in (0, 0, 1):
        commits.append(checkout.commit())
        registry.push(checkout.export(small(seed)), name="bert")
    log = [(entry.version, entry.provenance["commit"]) for entry in reversed(registry.log("bert"))]
    assert log == list(zip((1, 1, 2), commits, strict=True))
    assert registry.show("bert:1").provenance["commit"] == commits[0]
    for number, commit in log:
        for text in (commit[:7], commit.upper()):
            assert [hit["version"] for hit in cli.json("search", f"commit:{text}")["results"]] == [number]
    assert not registry.search(f"commit:{'0' * 12}").results


def test_files_of_two_work_trees_in_one_push(registry, checkout, tmp_path, monkeypatch):
    other = Checkout(tmp_path / "other", monkeypatch)
    other.commit()
    registry.push_all([checkout.export(path="a.onnx"), other.export(path="b.onnx")])
    assert [registry.show(name).provenance["commit"] for name in "ab"] == [checkout.head, other.head]
