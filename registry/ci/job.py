"""What GitHub Actions, GitLab CI and Jenkins say of the job that is running."""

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
    """Of a pull or merge request."""
    main_branch: str
    """Empty if the system does not say."""
    is_tag: bool
    workspace: str
    other_checkouts: Mapping[str, tuple[str, str]] = {}
    """For other commits that the job may have checked out: the commit and branch that its models then come from."""


def _first(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def current_job() -> Job | None:
    if _first("GITHUB_ACTIONS") == "true":
        return _github()
    if _first("GITLAB_CI"):
        return Job(
            "gitlab",
            _first("CI_COMMIT_SHA"),
            _first("CI_COMMIT_BRANCH", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"),
            _first("CI_PROJECT_URL", "CI_REPOSITORY_URL"),
            _first("CI_JOB_URL", "CI_PIPELINE_URL"),
            _first("GITLAB_USER_LOGIN"),
            bool(_first("CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"))
            or _first("CI_PIPELINE_SOURCE") == "merge_request_event",
            _first("CI_DEFAULT_BRANCH"),
            bool(_first("CI_COMMIT_TAG")),
            _first("CI_PROJECT_DIR"),
        )
    if _first("JENKINS_URL", "JENKINS_HOME"):
        branch = _first("CHANGE_BRANCH", "BRANCH_NAME") or re.sub(
            "^(refs/heads/|(refs/remotes/)?origin/)", "", _first("GIT_BRANCH")
        )
        is_tag = bool(_first("TAG_NAME")) or branch.startswith("refs/tags/")
        return Job(
            "jenkins",
            _first("GIT_COMMIT"),
            "" if is_tag else branch,
            _first("GIT_URL"),
            _first("BUILD_URL"),
            _first("BUILD_USER_ID", "CHANGE_AUTHOR"),
            bool(_first("CHANGE_ID", "ghprbPullId", "gitlabMergeRequestId")),
            branch if _first("BRANCH_IS_PRIMARY") == "true" else "",
            is_tag,
            _first("WORKSPACE"),
        )
    return None


def _github_event(*keys: str) -> str:
    try:
        value = json.loads(Path(_first("GITHUB_EVENT_PATH")).read_bytes())
        for key in keys:
            value = value[key]
    except (OSError, ValueError, KeyError, TypeError):  # not every event has every part
        return ""
    return str(value or "")


def _github() -> Job:
    name, ref, run = _first("GITHUB_REPOSITORY"), _first("GITHUB_REF"), _first("GITHUB_RUN_ID")
    repository = name and f"{_first('GITHUB_SERVER_URL') or 'https://github.com'}/{name}"
    branch = (
        ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else "" if ref else _first("GITHUB_REF_NAME")
    )
    commit, event, other_checkouts = _first("GITHUB_SHA"), _first("GITHUB_EVENT_NAME"), {}
    if head_branch := _first("GITHUB_HEAD_REF"):
        if head_commit := _github_event("pull_request", "head", "sha"):
            other_checkouts[head_commit] = (head_commit, head_branch)
        if event != "pull_request_target":  # whose commit is the base branch's
            branch = head_branch
    if event == "workflow_run":
        # Its ref, commit and default checkout are the main branch's, whatever the run that it follows was for.
        event = _github_event("workflow_run", "event")
        commit, branch = _github_event("workflow_run", "head_sha"), _github_event("workflow_run", "head_branch")
        if event == "workflow_run":  # and so were those of that run
            commit = branch = ""
        other_checkouts[_first("GITHUB_SHA")] = (commit, branch)
    return Job(
        "github",
        commit,
        branch,
        repository,
        repository and run and f"{repository}/actions/runs/{run}",
        _first("GITHUB_ACTOR"),
        # pull_request_target and comments run with the main branch's ref, on what may be a stranger's code.
        event.startswith(("pull_request", "merge_group", "issue_comment")),
        _github_event("repository", "default_branch"),
        ref.startswith("refs/tags/"),
        _first("GITHUB_WORKSPACE"),
        other_checkouts,
    )
