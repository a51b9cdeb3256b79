"""Reads the running job's details from the environment of GitHub Actions, GitLab CI or Jenkins."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    system: str
    commit: str
    branch: str
    repository: str
    run: str
    actor: str
    is_review: bool
    """True if the job is for a pull or merge request."""
    main_branch: str
    """Empty if the system does not say."""
    is_tag: bool
    workspace: str
    other_checkouts: Mapping[str, tuple[str, str]] = {}
    """Maps other commits that the job may have checked out to the commit and branch that its models then come from."""
    is_fork: bool = False
    """True if the job is for a fork's pull or merge request, to which CI systems give no secrets."""


def _env(*names: str) -> str:
    """Returns the first of these environment variables that is not empty, if any."""
    return next(filter(None, map(os.environ.get, names)), "")


def current_job() -> Job | None:
    if _env("GITHUB_ACTIONS") == "true":
        return _github()
    if _env("GITLAB_CI"):
        return Job(
            "gitlab",
            _env("CI_COMMIT_SHA"),
            _env("CI_COMMIT_BRANCH", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"),
            _env("CI_PROJECT_URL", "CI_REPOSITORY_URL"),
            _env("CI_JOB_URL", "CI_PIPELINE_URL"),
            _env("GITLAB_USER_LOGIN"),
            bool(_env("CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"))
            or _env("CI_PIPELINE_SOURCE") == "merge_request_event",
            _env("CI_DEFAULT_BRANCH"),
            bool(_env("CI_COMMIT_TAG")),
            _env("CI_PROJECT_DIR"),
            # A fork's merge request may also be run in the project that it is for, with that project's variables.
            is_fork=len({_env("CI_PROJECT_ID"), _env("CI_MERGE_REQUEST_PROJECT_ID")} - {""}) == 2,
        )
    if _env("JENKINS_URL", "JENKINS_HOME"):
        branch = _env("CHANGE_BRANCH", "BRANCH_NAME") or re.sub(
            "^(refs/heads/|(refs/remotes/)?origin/)", "", _env("GIT_BRANCH")
        )
        is_tag = bool(_env("TAG_NAME")) or branch.startswith("refs/tags/")
        return Job(
            "jenkins",
            _env("GIT_COMMIT"),
            "" if is_tag else branch,
            _env("GIT_URL"),
            _env("BUILD_URL"),
            _env("BUILD_USER_ID", "CHANGE_AUTHOR"),
            bool(_env("CHANGE_ID", "ghprbPullId", "gitlabMergeRequestId")),
            branch if _env("BRANCH_IS_PRIMARY") == "true" else "",
            is_tag,
            _env("WORKSPACE"),
            is_fork=bool(_env("CHANGE_ID") and _env("CHANGE_FORK")),
        )
    return None


def github_event(*keys: str) -> str:
    try:
        value = json.loads(Path(_env("GITHUB_EVENT_PATH")).read_bytes())
        for key in keys:
            value = value[key]
    except (OSError, ValueError, KeyError, TypeError):  # not every event has every part
        return ""
    return str(value or "")


def _github() -> Job:
    name, ref, run = _env("GITHUB_REPOSITORY"), _env("GITHUB_REF"), _env("GITHUB_RUN_ID")
    repository = name and f"{_env('GITHUB_SERVER_URL') or 'https://github.com'}/{name}"
    if ref.startswith("refs/heads/"):
        branch = ref.removeprefix("refs/heads/")
    else:
        branch = "" if ref else _env("GITHUB_REF_NAME")
    commit, event, other_checkouts = _env("GITHUB_SHA"), _env("GITHUB_EVENT_NAME"), {}
    if head_branch := _env("GITHUB_HEAD_REF"):
        if head_commit := github_event("pull_request", "head", "sha"):
            other_checkouts[head_commit] = (head_commit, head_branch)
        if event != "pull_request_target":  # whose commit is the base branch's
            branch = head_branch
    if event == "workflow_run":
        # This event's ref, commit and default checkout are the main branch's, whatever the triggering run was for.
        event = github_event("workflow_run", "event")
        commit, branch = github_event("workflow_run", "head_sha"), github_event("workflow_run", "head_branch")
        if event == "workflow_run":  # the triggering run also reported the main branch, so the source is unknown
            commit = branch = ""
        other_checkouts[_env("GITHUB_SHA")] = (commit, branch)
    return Job(
        "github",
        commit,
        branch,
        repository,
        repository and run and f"{repository}/actions/runs/{run}",
        _env("GITHUB_ACTOR"),
        # pull_request_target and comments run with the main branch's ref, on code that may be untrusted.
        event.startswith(("pull_request", "merge_group", "issue_comment")),
        github_event("repository", "default_branch"),
        ref.startswith("refs/tags/"),
        _env("GITHUB_WORKSPACE"),
        other_checkouts,
        # pull_request_target does get the secrets.
        event != "pull_request_target" and github_event("pull_request", "head", "repo", "full_name") not in ("", name),
    )
