"""`ci --comment`: keeps one comment with the report on the job's pull request."""

import hashlib
import json
import os
import re
from typing import NamedTuple
from urllib.parse import quote

from registry.ci.github_gitlab_api import Comment, PullRequest, current_pull_request
from registry.records.ci import Review
from registry.records.errors import RegistryError
from registry.report.ci import review_markdown
from registry.report.markdown import escaped

_MARKER = re.compile(r"<!-- onnx-registry job=(\w+) models=(\w+) run=(\d{1,20}) -->")
_SPARE_BYTES = 200  # review_markdown adds its count of the models that did not fit


class _Marker(NamedTuple):
    """The hidden first line of a comment, which says whose report it is."""

    job: str
    models: str
    run: int

    def __str__(self) -> str:
        return f"<!-- onnx-registry job={self.job} models={self.models} run={self.run} -->"


def post_comment(review: Review) -> str:
    """Returns a sentence for the log. A failure is also only a sentence, so that the gates alone decide the job."""
    try:
        request = current_pull_request()
        marker = _marker(review, request)
        earlier = _earlier_comment(request, marker)
        body = _body(review, request, marker)
        if earlier is None:
            request.post(body)
            return f"Posted the report on {request.label}."
        comment, its_marker = earlier
        if its_marker.run > marker.run:
            return f"Left the comment on {request.label} as it is, since a later run wrote it."
        request.update(comment, body)
        return f"Updated the report on {request.label}."
    except RegistryError as error:
        return f"The report was not posted: {error.message.removesuffix('.')}."


def _marker(review: Review, request: PullRequest) -> _Marker:
    models = sorted(
        (model.name, model.path, [checked.target for checked in model.check.targets] if model.check else [])
        for model in review.models
    )
    job = [*request.job_key, os.environ.get("ONNX_REGISTRY_COMMENT_KEY", "")]
    return _Marker(_digest(job), _digest(models), request.run)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _earlier_comment(request: PullRequest, marker: _Marker) -> tuple[Comment, _Marker] | None:
    """Returns this job's comment on the same models, or else one from another run, whose models have changed since.

    No variable of GitHub's tells the entries of a matrix apart. So a comment from this run on other models is another
    entry's, or another step's.
    """
    comments = [
        (comment, _Marker(match[1], match[2], int(match[3])))
        for comment in request.own_comments()
        if (match := _MARKER.match(comment.body or "")) and match[1] == marker.job
    ]
    same_models = [(comment, other) for comment, other in comments if other.models == marker.models]
    other_runs = [(comment, other) for comment, other in comments if other.run != marker.run]
    return min(same_models or other_runs, key=lambda pair: pair[0].id, default=None)


def _body(review: Review, request: PullRequest, marker: _Marker) -> str:
    job = f"[{escaped(request.job_name)}]({quote(request.job_url, safe=':/%')})"
    header, footer = f"{marker}\n\n", f"\n---\n\nFrom the job {job}, for commit {escaped(request.commit[:12])}.\n"
    room = request.most_bytes - len((header + footer).encode())
    return header + review_markdown(review, room - _SPARE_BYTES) + footer
