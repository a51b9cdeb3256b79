"""A scratch git repository, and the variables that each CI system would set for it."""

import json
import subprocess

from tests.support.models import mlp, save

SYSTEMS = ("github", "gitlab", "jenkins")
RUNS = {
    "github": "https://git.example/acme/search/actions/runs/7",
    "gitlab": "https://git.example/acme/search/-/jobs/7",
    "jenkins": "https://jenkins.example/job/search/7/",
}


def small(seed=0, **options):
    return mlp(seed, **{"width": 16} | options)


class Checkout:
    def __init__(self, path, monkeypatch, remote="https://git.example/acme/search.git"):
        self.path, self._monkeypatch, self._variables = path, monkeypatch, {}
        self.summary, self.output = path.parent / "summary.md", path.parent / "output"
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main", "--template=")
        if remote:
            self.git("remote", "add", "origin", remote)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *arguments]
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self):
        with open(self.path / "train.py", "a") as file:
            file.write(f"# {self.path.name}\n")
        self.git("add", "train.py")
        self.git("commit", "--message=Train")
        self.head = self.git("rev-parse", "HEAD")
        return self.head

    def export(self, model=None, path="exports/bert/model.onnx", **options):
        return save(model or small(), self.path / path, **options)

    def job(self, system, kind="branch", branch="main", *, default="main", event=None, **more):
        """`kind` is branch, review or tag. Only GitHub leaves a branch checked out."""
        for name in self._variables:
            self._monkeypatch.delenv(name)
        self.git("checkout", *(["-B", branch] if (system, kind) == ("github", "branch") else ["--detach"]))
        self._variables = getattr(self, f"_{system}")(kind, branch, default, event or {}) | more
        for name, value in self._variables.items():
            self._monkeypatch.setenv(name, str(value))

    def outputs(self):
        return dict(line.split("=", 1) for line in self.output.read_text().splitlines())

    def _github(self, kind, branch, default, event):
        (payload := self.path.parent / "event.json").write_text(
            json.dumps({"repository": {"default_branch": default}} | event)
        )
        self.summary.write_text("")
        self.output.write_text("")
        ref = {"branch": f"refs/heads/{branch}", "review": "refs/pull/3/merge", "tag": f"refs/tags/{branch}"}[kind]
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_SERVER_URL": "https://git.example",
            "GITHUB_REPOSITORY": "acme/search",
            "GITHUB_RUN_ID": "7",
            "GITHUB_ACTOR": "ada",
            "GITHUB_SHA": self.head,
            "GITHUB_REF": ref,
            "GITHUB_REF_NAME": ref.split("/", 2)[2],
            "GITHUB_HEAD_REF": branch if kind == "review" else "",
            "GITHUB_EVENT_NAME": "pull_request" if kind == "review" else "push",
            "GITHUB_EVENT_PATH": payload,
            "GITHUB_STEP_SUMMARY": self.summary,
            "GITHUB_OUTPUT": self.output,
        }

    def _gitlab(self, kind, branch, default, _):
        return {
            "GITLAB_CI": "true",
            "GITLAB_USER_LOGIN": "ada",
            "CI_COMMIT_SHA": self.head,
            "CI_COMMIT_REF_NAME": branch,
            "CI_DEFAULT_BRANCH": default,
            "CI_PROJECT_URL": "https://git.example/acme/search",
            "CI_REPOSITORY_URL": "https://gitlab-ci-token:s3cret@git.example/acme/search.git",
            "CI_JOB_URL": RUNS["gitlab"],
            "CI_PIPELINE_SOURCE": "merge_request_event" if kind == "review" else "push",
        } | {
            "branch": {"CI_COMMIT_BRANCH": branch},
            "review": {"CI_MERGE_REQUEST_IID": "3", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch},
            "tag": {"CI_COMMIT_TAG": branch},
        }[kind]

    def _jenkins(self, kind, branch, default, _):
        name = "PR-3" if kind == "review" else branch
        return {
            "JENKINS_URL": "https://jenkins.example/",
            "BUILD_URL": RUNS["jenkins"],
            "BUILD_USER_ID": "ada",
            "GIT_COMMIT": self.head,
            "GIT_URL": "https://ada:s3cret@git.example/acme/search",
            "GIT_BRANCH": name,
            "BRANCH_NAME": name,
        } | {
            "branch": {"BRANCH_IS_PRIMARY": "true"} if branch == default else {},
            "review": {"CHANGE_ID": "3", "CHANGE_BRANCH": branch},
            "tag": {"TAG_NAME": branch},
        }[kind]
