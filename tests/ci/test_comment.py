"""The comment on a pull request, against a mock of each host."""

import re
import socket

import pytest
import urllib3
from markdown_it import MarkdownIt

from registry.ci import github_gitlab_api
from registry.ci.comment import post_comment
from registry.ci.outputs import publish
from registry.records.ci import Gate, Review, Reviewed
from registry.records.targets import Check, Checked
from registry.report.ci import review_markdown
from registry.report.document import Item, Part, Report, Section
from registry.report.markdown import to_markdown
from tests.ci.checkout import RUNS, small
from tests.ci.mock_host import BOT, PERSON, READ_ONLY_TOKEN, TOKEN

github_only = pytest.mark.parametrize("host", ["github"], indirect=True)


def review_of(*names, cause=None, **more):
    result = {"status": "failed", "gates": [Gate("nan", cause)]} if cause else {"status": "passed"}
    models = [Reviewed(path=f"{name}.onnx", name=name, **result, **more) for name in names]
    return Review(models, False, "this is a pull request", not cause)


def test_one_comment_is_posted_and_then_updated(host, checkout):
    label = {"github": "pull request #3", "gitlab": "merge request !3"}[host.system]
    for run, review, verb in ((7, review_of("a", cause="NaNs"), "Posted"), (8, review_of("a"), "Updated")):
        host.start_job(checkout, run)
        assert publish(review, None, None, comment=True) == f"{verb} the report on {label}."
        (body,) = host.bodies()
        assert review_markdown(review, 10**6) in body and checkout.head[:12] in body
        assert RUNS[host.system].removesuffix("7") in body
    assert post_comment(review).startswith("Updated") and len(host.comments) == 1  # the same run, tried again


def test_nothing_is_sent_unless_it_is_asked_for(host, checkout):
    host.start_job(checkout)
    assert publish(review_of("a"), None, None, comment=False) is None and not host.requests


def test_its_comment_is_found_on_a_later_page_among_copies_by_others(host, checkout):
    host.start_job(checkout)
    post_comment(review_of("a"))
    ours = host.comments.pop()["body"]
    for account, body in [*[(PERSON, ours)] * 120, (BOT, f"> {ours}"), (BOT, ours), *[(PERSON, ours)] * 120]:
        host.add(account, body)
    before = host.bodies()
    host.start_job(checkout, 8)
    assert post_comment(review_of("a", cause="NaNs")).startswith("Updated")
    assert [index for index, (old, new) in enumerate(zip(before, host.bodies(), strict=True)) if old != new] == [121]


def test_a_copy_by_someone_else_is_never_edited(host, checkout):
    host.start_job(checkout)
    post_comment(review_of("a"))
    host.add(PERSON, copy := host.comments.pop()["body"])
    host.comments.append({"id": 2, "body": copy, "user": None})  # of a deleted account
    assert post_comment(review_of("a", cause="NaNs")).startswith("Posted")
    assert host.bodies()[:2] == [copy, copy]


def test_jobs_and_entries_of_a_matrix_each_keep_their_own_comment(host, checkout):
    old_runtime = {"check": Check("a", [Checked("onnxruntime@1.17", "loads", [])], [])}
    entries = [
        ({}, "a", {}),
        ({"job": "other"}, "a", {}),
        ({"ONNX_REGISTRY_COMMENT_KEY": "int8"}, "a", {}),
        ({}, "b", {}),
        ({}, "a", old_runtime),
    ]
    for run, order in ((7, range(5)), (8, reversed(range(5)))):
        for index in order:
            variables, name, more = entries[index]
            host.start_job(checkout, run, **variables)
            post_comment(review_of(name, cause=f"entry {index} of run {run}", **more))
        causes = [re.search(r"entry \d of run \d", body)[0] for body in host.bodies()]
        assert causes == [f"entry {index} of run {run}" for index in range(5)]


def test_a_push_that_adds_a_model_updates_the_same_comment(host, checkout):
    for run, names in ((7, ["first"]), (8, ["first", "second"])):
        host.start_job(checkout, run)
        post_comment(review_of(*names))
    assert ["second" in body for body in host.bodies()] == [True]


def test_an_older_run_does_not_replace_a_newer_report(host, checkout):
    host.start_job(checkout, 8)
    post_comment(review_of("a", cause="NaNs"))
    host.start_job(checkout, 7)
    assert "a later run wrote it" in post_comment(review_of("a"))
    assert ["NaNs" in body for body in host.bodies()] == [True]


@pytest.mark.parametrize("huge_overview", [False, True])
def test_a_long_report_fits_and_says_that_it_is_cut(host, checkout, huge_overview):
    review = review_of(*(f"model-{index}" for index in range(300)), cause="é" * 4000)
    review.reason *= 100_000 if huge_overview else 1
    host.start_job(checkout)
    assert post_comment(review).startswith("Posted")
    (body,) = host.bodies()
    assert len(body.encode()) <= host.most_characters and "in the job's log" in body


@pytest.mark.parametrize("text", ["/merge", "  /close", "a\n/approve", "@all", "a/b#1 !2 &3 %4 GH-5", "```\n/merge"])
def test_a_models_text_runs_no_quick_action_and_notifies_nobody(text):
    section = Section(text, text, items=[Item("", text)], columns=[text], rows=[[text]])
    markdown = to_markdown(Report(text, text, [Part(text, [section])]))
    assert not re.search("^/", markdown, re.MULTILINE)
    tokens = MarkdownIt().enable("table").parse(markdown)
    prose = "".join(child.content for token in tokens for child in token.children or ())
    assert not re.search(r"@\w|([#!&%]|GH-)\d", prose)
    assert prose.replace("\u200b", "").count(text.strip().replace("\n", "\\n")) == 7


def test_a_job_for_a_branch_or_outside_these_hosts_says_so(host, checkout):
    assert "not a job of GitHub Actions or GitLab CI" in post_comment(review_of("a"))
    checkout.job(host.system)
    assert re.search("not (for a pull|in a merge) request", post_comment(review_of("a")))


@pytest.mark.parametrize(
    ("token", "cause"),
    [("", "is not set"), ("s3cret\nmore", "invalid characters"), ("s3cret-old", "401"), (READ_ONLY_TOKEN, "403")],
)
def test_a_missing_or_refused_token_is_named_and_not_printed(host, checkout, token, cause):
    host.start_job(checkout, **{host.token_name: token})
    sentence = post_comment(review_of("a"))
    assert sentence.startswith("The report was not posted") and cause in sentence
    assert host.token_name in sentence and "s3cret" not in sentence and not host.comments


def test_a_fork_is_told_why(host, checkout):
    host.start_job(checkout, fork=True)
    assert "a fork" in post_comment(review_of("a")) and not host.comments


def test_there_is_no_default_address(host, checkout):
    name = {"github": "GITHUB_API_URL", "gitlab": "CI_API_V4_URL"}[host.system]
    host.start_job(checkout, **{name: ""})
    assert f"{name} is not set" in post_comment(review_of("a")) and not host.requests


def test_neither_a_redirect_nor_a_link_chooses_where_the_token_goes(host, checkout):
    host.start_job(checkout)
    host.failures["GET"] = [(307, {}, {"Location": f"{host.url}/elsewhere"})]
    assert "redirect" in post_comment(review_of("a"))
    account = [(200, {"id": BOT}, {})] if host.system == "gitlab" else []
    host.failures["GET"] = [*account, (200, [], {"Link": f'<{host.url}/elsewhere>; rel="next"'})]
    assert post_comment(review_of("a")).startswith("Posted")
    assert "page=2" in str(host.requests) and "elsewhere" not in str(host.requests)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, b"<html>Sign in", {}), "not the expected one"),
        ((400, b"\xff", {}), "answered 400."),
        ((400, {"message": f"bad header {TOKEN}"}, {}), "(bad header ***)"),
        ((403, {"message": "API rate limit exceeded"}, {}), "(API rate limit exceeded)."),
    ],
)
def test_an_odd_answer_becomes_a_sentence(host, checkout, answer, cause):
    host.start_job(checkout)
    host.failures["GET"] = [answer]
    sentence = post_comment(review_of("a"))
    assert cause in sentence and host.token_name not in sentence and not host.comments


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_a_read_is_tried_again_and_a_post_is_not(host, checkout):
    host.start_job(checkout)
    host.failures = {"GET": [(502, {}, {})], "POST": [(502, {}, {})]}
    assert "answered 502" in post_comment(review_of("a"))
    assert [method for method, _ in host.requests] == ["GET", "GET", "GET", "POST"]


@github_only
def test_a_host_that_never_answers_times_out(host, checkout, monkeypatch):
    monkeypatch.setattr(github_gitlab_api, "_TIMEOUT", urllib3.Timeout(0.05))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host.start_job(checkout, GITHUB_GRAPHQL_URL=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "timed out" in post_comment(review_of("a"))


@pytest.mark.parametrize(("batch", "status"), [("batch", 0), (1, 3)])
@pytest.mark.parametrize(("token", "sentence"), [(TOKEN, "Posted the report"), (READ_ONLY_TOKEN, "was not posted")])
def test_the_gates_alone_decide_the_exit_code(host, registry, checkout, cli, batch, status, token, sentence):
    registry.push(small(), name="search/bert")
    checkout.export(small(batch=batch))
    host.start_job(checkout, **{host.token_name: token})
    result = cli("ci", "exports", "--comment", status=status)
    assert "search/bert" in result.stdout and sentence in result.stderr and token not in result.output
    assert cli.json("ci", "exports", "--comment", status=status)["passed"] == (status == 0)


@github_only
def test_a_graphql_failure_is_named(host, checkout):
    host.start_job(checkout)
    host.failures["POST"] = [(200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}, {})]
    assert "API rate limit exceeded" in post_comment(review_of("a")) and not host.comments
