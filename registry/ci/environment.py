"""What GitHub Actions, GitLab CI and Jenkins say of the job that is running."""

import json
import os
import re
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
        )
    if _first("JENKINS_URL", "JENKINS_HOME"):
        branch = _first("CHANGE_BRANCH", "BRANCH_NAME") or re.sub(
            "^(refs/heads/|(refs/remotes/)?origin/)", "", _first("GIT_BRANCH")
        )
        return Job(
            "jenkins",
            _first("GIT_COMMIT"),
            "" if _first("TAG_NAME") else branch,
            _first("GIT_URL"),
            _first("BUILD_URL"),
            _first("BUILD_USER_ID", "CHANGE_AUTHOR"),
            bool(_first("CHANGE_ID", "ghprbPullId", "gitlabMergeRequestId")),
            branch if _first("BRANCH_IS_PRIMARY") == "true" else "",
        )
    return None


def _github_event(part: str, key: str) -> str:
    try:
        return str(json.loads(Path(_first("GITHUB_EVENT_PATH")).read_bytes())[part][key] or "")
    except (OSError, ValueError, KeyError, TypeError):  # not every event has every part
        return ""


def _github() -> Job:
    name, ref, run = _first("GITHUB_REPOSITORY"), _first("GITHUB_REF"), _first("GITHUB_RUN_ID")
    repository = name and f"{_first('GITHUB_SERVER_URL') or 'https://github.com'}/{name}"
    branch = (
        ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else "" if ref else _first("GITHUB_REF_NAME")
    )
    # A workflow that follows another has the main branch's ref, whatever the first one ran on.
    event = _github_event("workflow_run", "event") or _first("GITHUB_EVENT_NAME")
    return Job(
        "github",
        _first("GITHUB_SHA"),
        _first("GITHUB_HEAD_REF") or _github_event("workflow_run", "head_branch") or branch,
        repository,
        repository and run and f"{repository}/actions/runs/{run}",
        _first("GITHUB_ACTOR"),
        # pull_request_target and comments run with the main branch's ref, on what may be a stranger's code.
        event.startswith(("pull_request", "merge_group", "issue_comment")),
        _github_event("repository", "default_branch"),
    )
