"""Finds the job's pull request, and reads and writes its comments through GitHub's or GitLab's API."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import urllib3

from registry.ci.job import Job, current_job, github_event
from registry.client.http import make_pool
from registry.records.errors import RegistryError

_Answer = TypeVar("_Answer")
_TIMEOUT = urllib3.Timeout(connect=5, read=15)
# A POST is not repeated once it is sent, since it may have made the comment.
_RETRY = urllib3.Retry(
    total=2,
    allowed_methods=("GET", "PATCH", "PUT"),
    status_forcelist=(500, 502, 503, 504),
    backoff_factor=0.2,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_MOST_PAGES = 100


class NoComment(RegistryError):
    """Its message says why, as the end of a sentence."""


class _User(msgspec.Struct):
    id: int


class Comment(msgspec.Struct):
    id: int
    body: str | None = None
    user: _User | None = None  # GitHub's name
    author: _User | None = None  # GitLab's name


class _Viewer(msgspec.Struct, rename="camel"):
    database_id: int


class _ViewerData(msgspec.Struct):
    viewer: _Viewer


class _GraphError(msgspec.Struct):
    message: str


class _ViewerAnswer(msgspec.Struct):
    data: _ViewerData | None = None
    errors: list[_GraphError] = []


@dataclass(kw_only=True)
class PullRequest(ABC):
    label: str
    commit: str
    job_name: str
    job_url: str
    job_key: list[str]
    """What tells this job from the others of a run, and stays the same in later runs."""
    run: int
    """Later runs have higher numbers."""
    most_bytes: int
    token: str = field(repr=False)
    token_advice: str
    """What to do if the token is refused."""
    comments_url: str

    def own_comments(self) -> Iterator[Comment]:
        """Yields the comments that the token's account wrote."""
        account = _User(self._account_id())
        for page in range(1, _MOST_PAGES + 1):
            # The next page's address is built here, so that no answer chooses where the token goes.
            response = self._request("GET", f"{self.comments_url}?per_page=100&page={page}")
            yield from (item for item in _decode(response, list[Comment]) if account in (item.user, item.author))
            if 'rel="next"' not in response.headers.get("Link", ""):
                return
        raise NoComment(f"{self.label} has more than {_MOST_PAGES} pages of comments")

    def post(self, body: str) -> None:
        _decode(self._request("POST", self.comments_url, {"body": body}), Comment)

    @abstractmethod
    def update(self, comment: Comment, body: str) -> None: ...

    @abstractmethod
    def _account_id(self) -> int: ...

    def _request(self, method: str, url: str, content: dict[str, str] | None = None) -> urllib3.BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "onnx-registry"}
        try:
            with make_pool(url) as pool:
                response = pool.request(
                    method, url, json=content, headers=headers, redirect=False, retries=_RETRY, timeout=_TIMEOUT
                )
        except urllib3.exceptions.HTTPError as error:
            cause = re.sub(r"^.*?(<.*?>|\(.*?\)): ", "", str(getattr(error, "reason", error)))
            raise NoComment(f"the API cannot be reached: {cause}") from None
        if response.status not in (200, 201):
            raise NoComment(self._refusal(response))
        return response

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> str:
        if response.get_redirect_location():
            return f"the API answered {response.status}, a redirect, which is not followed with a token"
        try:
            answer = _decode(response, dict[str, Any])
        except NoComment:  # a proxy's page
            answer = {}
        message = self._quoted(str(answer.get("message") or answer.get("error") or ""))
        refusal = f"the API answered {response.status}" + (f" ({message})" if message else "")
        # GitHub also answers 403 at a rate limit. Both hosts answer 404 for a project that the token cannot see.
        if response.status in (401, 403, 404) and "rate limit" not in message:
            return f"{refusal}. {self.token_advice}"
        return refusal

    def _quoted(self, message: str) -> str:
        return message.replace(self.token, "***")[:200]


@dataclass(kw_only=True)
class _GitHub(PullRequest):
    repository_url: str
    graphql_url: str

    def update(self, comment: Comment, body: str) -> None:
        _decode(self._request("PATCH", f"{self.repository_url}/issues/comments/{comment.id}", {"body": body}), Comment)

    def _account_id(self) -> int:
        # REST's /user refuses a workflow's token.
        response = self._request("POST", self.graphql_url, {"query": "{ viewer { databaseId } }"})
        answer = _decode(response, _ViewerAnswer)
        if not answer.data:  # GraphQL answers 200 to a failure too, such as a rate limit
            cause = answer.errors[0].message if answer.errors else "it gave no reason"
            raise NoComment(f"the API did not name the token's account ({self._quoted(cause)})")
        return answer.data.viewer.database_id


@dataclass(kw_only=True)
class _GitLab(PullRequest):
    api_url: str

    def update(self, comment: Comment, body: str) -> None:
        _decode(self._request("PUT", f"{self.comments_url}/{comment.id}", {"body": body}), Comment)

    def _account_id(self) -> int:
        return _decode(self._request("GET", f"{self.api_url}/user"), _User).id


def _decode(response: urllib3.BaseHTTPResponse, kind: type[_Answer]) -> _Answer:
    try:
        return msgspec.json.decode(response.data, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NoComment(f"the API's answer was not the expected one: {error}") from None


def current_pull_request() -> PullRequest:
    """Raises NoComment if there is none, or no token for it."""
    job = current_job()
    if job and job.system == "github":
        return _github(job)
    if job and job.system == "gitlab":
        return _gitlab(job)
    raise NoComment("this is not a job of GitHub Actions or GitLab CI")


def _github(job: Job) -> PullRequest:
    if not (number := github_event("pull_request", "number")):
        raise NoComment("this job is not for a pull request")
    repository = _required("GITHUB_REPOSITORY")
    if job.is_fork:
        advice = "A pull request from a fork gets a read-only token. The report is in the job's summary"
    else:
        advice = "Set GITHUB_TOKEN to ${{ github.token }}, and give the job the permission `pull-requests: write`"
    workflow, name = os.environ.get("GITHUB_WORKFLOW", ""), os.environ.get("GITHUB_JOB", "")
    repository_url = f"{_required('GITHUB_API_URL')}/repos/{repository}"
    return _GitHub(
        label=f"pull request #{number}",
        commit=github_event("pull_request", "head", "sha"),
        job_name=f"{workflow} / {name}",
        job_url=job.run,
        job_key=[workflow, name, os.environ.get("RUNNER_OS", ""), os.environ.get("RUNNER_ARCH", "")],
        run=_number("GITHUB_RUN_ID"),
        most_bytes=65_536,
        token=_token("GITHUB_TOKEN", advice),
        token_advice=advice,
        comments_url=f"{repository_url}/issues/{number}/comments",
        repository_url=repository_url,
        graphql_url=_required("GITHUB_GRAPHQL_URL"),
    )


def _gitlab(job: Job) -> PullRequest:
    if not (number := os.environ.get("CI_MERGE_REQUEST_IID")):
        raise NoComment("this job is not in a merge request pipeline")
    api_url, project = _required("CI_API_V4_URL"), _required("CI_MERGE_REQUEST_PROJECT_ID")
    if job.is_fork:
        advice = "A pipeline in a fork does not get the variables of the project that it asks to merge into"
    else:
        advice = "Set GITLAB_TOKEN, unprotected, to an access token with the scope `api` and the role Reporter"
    name = os.environ.get("CI_JOB_NAME", "")  # it includes the values of a matrix
    return _GitLab(
        label=f"merge request !{number}",
        commit=os.environ.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or os.environ.get("CI_COMMIT_SHA", ""),
        job_name=name,
        job_url=job.run,
        job_key=[name],
        run=_number("CI_PIPELINE_ID"),
        most_bytes=1_000_000,
        token=_token("GITLAB_TOKEN", advice),
        token_advice=advice,
        comments_url=f"{api_url}/projects/{project}/merge_requests/{number}/notes",
        api_url=api_url,
    )


def _required(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise NoComment(f"{name} is not set. If this runs in a container, pass the job's variables on to it")
    return value


def _number(name: str) -> int:
    if not (value := _required(name)).isdecimal():
        raise NoComment(f"{name} is not a number")
    return int(value)


def _token(name: str, advice: str) -> str:
    if not (token := os.environ.get(name, "").strip()):
        raise NoComment(f"{name} is not set. {advice}")
    if not re.fullmatch("[!-~]+", token):  # the HTTP library's error would print it
        raise NoComment(f"{name} contains spaces or other invalid characters")
    return token
