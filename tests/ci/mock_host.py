"""The comment APIs of GitHub and GitLab on loopback, for pull request 3 of acme/search (project 42).

Routes, fields, statuses and limits follow GitHub's "Issue comments" and GraphQL `viewer`, and GitLab's "Notes API".
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN, READ_ONLY_TOKEN = "s3cret-write", "s3cret-read"
BOT, PERSON = 900, 5


class MockHost(HTTPServer):
    def __init__(self, system):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.system, self.url = system, f"http://127.0.0.1:{self.server_port}"
        self.comments, self.requests = [], []
        self.failures = {}  # a method's next answers, each as (status, body, headers)
        self.token_name = f"{system.upper()}_TOKEN"
        self.most_characters = 65_536 if system == "github" else 1_000_000
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def start_job(self, checkout, run=7, job="export", fork=False, **more):
        if self.system == "github":
            head = {"sha": checkout.head, "repo": {"full_name": "ada/search" if fork else "acme/search"}}
            variables = {
                "event": {"pull_request": {"number": 3, "head": head}},
                "GITHUB_API_URL": f"{self.url}/api/v3",
                "GITHUB_GRAPHQL_URL": f"{self.url}/api/graphql",
                "GITHUB_WORKFLOW": "models",
                "GITHUB_JOB": job,
                "GITHUB_RUN_ID": run,
                "GITHUB_TOKEN": READ_ONLY_TOKEN if fork else TOKEN,
            }
        else:
            variables = {
                "CI_API_V4_URL": f"{self.url}/api/v4",
                "CI_MERGE_REQUEST_PROJECT_ID": 42,
                "CI_PROJECT_ID": 43 if fork else 42,
                "CI_JOB_NAME": job,
                "CI_PIPELINE_ID": run,
                "GITLAB_TOKEN": "" if fork else TOKEN,
            }
        checkout.job(self.system, "review", "faster", **variables | more)

    def add(self, account, body):
        author = "user" if self.system == "github" else "author"
        self.comments.append({"id": len(self.comments) + 1, "body": body, author: {"id": account}})
        return self.comments[-1]

    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def answer(self, method, target, token, content):
        self.requests.append((method, target))
        if self.failures.get(method):
            return self.failures[method].pop(0)
        if token not in (TOKEN, READ_ONLY_TOKEN):
            return 401, {"message": "Bad credentials"}, {}
        url = urlsplit(target)
        if self.system == "github":
            listing = "/api/v3/repos/acme/search/issues/3/comments"
            edit = method == "PATCH" and re.fullmatch(r"/api/v3/repos/acme/search/issues/comments/(\d+)", url.path)
            if (method, url.path) == ("POST", "/api/graphql") and "viewer" in content["query"]:
                return 200, {"data": {"viewer": {"databaseId": BOT}}}, {}
        else:
            listing = "/api/v4/projects/42/merge_requests/3/notes"
            edit = method == "PUT" and re.fullmatch(rf"{listing}/(\d+)", url.path)
            if (method, url.path) == ("GET", "/api/v4/user"):
                return 200, {"id": BOT}, {}
        if (method, url.path) == ("GET", listing):
            return self._page(listing, parse_qs(url.query))
        if not edit and (method, url.path) != ("POST", listing):
            return 404, {"message": "Not Found"}, {}
        if token == READ_ONLY_TOKEN:
            return 403, {"message": "Resource not accessible by integration"}, {}
        if len(content["body"]) > self.most_characters:
            return 422, {"message": "Validation Failed"}, {}
        if not edit:
            return 201, self.add(BOT, content["body"]), {}
        comment = self.comments[int(edit[1]) - 1]  # a token that can write may edit anyone's comment
        comment["body"] = content["body"]
        return 200, comment, {}

    def _page(self, listing, query):
        size, page = min(int(query.get("per_page", [20])[0]), 100), int(query.get("page", [1])[0])
        ordered = self.comments if self.system == "github" else self.comments[::-1]
        link = f'<{self.url}{listing}?per_page={size}&page={page + 1}>; rel="next"'
        return 200, ordered[(page - 1) * size : page * size], {"Link": link} if page * size < len(ordered) else {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, body, headers = self.server.answer(self.command, self.path, token, content)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_PUT = do_GET

    def log_message(self, *_):
        pass
