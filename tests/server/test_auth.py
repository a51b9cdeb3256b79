import logging
import re
from datetime import timedelta

import pytest

from registry import Forbidden, Unauthorized
from registry.protocol.routes import PREFIX, ROUTES
from registry.records.log import now
from registry.records.tokens import ROLES
from registry.service import tokens
from registry.store import journal
from tests.server.harness import Api, recipe, refusal
from tests.support.models import conv
from tests.support.serving import running_server

PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json", "/static/<path:filename>"}
PUBLIC |= {"/static/report/<path:filename>", "/login", "/logout"}
MODEL = conv().SerializeToString()


def guarded(app):
    """(method, path, the role that it needs) of every route that is not public."""
    roles = {f"api.{kind.__name__}": route.role for kind, route in ROUTES.items()}
    roles["ui.confirm_promotion"] = roles["describe.edit"] = "write"  # GETs, but only for those who could go on
    roles["hub.paths_info"] = "read"  # a POST, but it changes nothing
    routes = [
        (
            method,
            re.sub("<.*?>", "x", rule.rule),
            roles.get(rule.endpoint, "read" if "GET" in rule.methods else "write"),
        )
        for rule in app.url_map.iter_rules()
        if rule.rule not in PUBLIC
        for method in sorted(rule.methods)
    ]
    assert len(routes) > len(ROUTES)
    return routes


def test_every_route_refuses_a_missing_unknown_revoked_or_expired_token(server, api, monkeypatch):
    revoked = server.local.create_token("revoked", "admin").token
    expired = server.local.create_token("expired", "admin", expires=timedelta(hours=1)).token
    assert [api("GET", "whoami", token=token).status_code for token in (revoked, expired)] == [200, 200]
    server.local.revoke_token("revoked")
    monkeypatch.setattr(tokens, "now", lambda: now() + timedelta(hours=2))
    for method, path, _ in guarded(server.app):
        for token in (None, " ", "onnxreg_" + "0" * 64, "é", revoked, expired):
            response = api(method, path, token=token)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)


@pytest.mark.parametrize("role", ROLES)
def test_every_route_takes_its_role_and_refuses_a_weaker_one(server, api, role):
    token = server.local.create_token("someone", role).token
    for method, path, needed in guarded(server.app):
        status = api(method, path, token=token).status_code
        assert (status == 403) == (ROLES.index(role) < ROLES.index(needed)), (method, path)
        assert status != 401 and status < 500, (method, path)


def test_anonymous_reading_opens_the_routes_that_read_and_no_other():
    with running_server(anonymous_read=True) as server:
        api = Api(server)
        for method, path, needed in guarded(server.app):
            assert (api(method, path, token=None).status_code == 401) == (needed != "read"), (method, path)
        server.local.push(conv(), name="net")
        assert api("GET", "files/net", token=None).data == MODEL
        assert api("GET", "files/net", token="wrong").status_code == 401


def test_view_that_names_no_role_needs_an_admin(server, api):
    server.app.add_url_rule("/new", "new", lambda: "new")
    writer = server.local.create_token("writer", "write").token
    assert [api("GET", "/new", token=token).status_code for token in (None, writer, server.token)] == [401, 403, 200]


def test_token_with_patterns_changes_only_matching_models_and_reads_all(server, api):
    server.local.push(conv(), name="vision/net", alias="production")
    before = server.local.show("vision/net")
    token = server.local.create_token("ci", "write", patterns=["nlp/*"]).token
    with server.open(token) as limited:
        assert limited.push(conv(), name="NLP/bert", alias="staging").version == 1
        for change in (
            lambda: limited.push(conv(1), name="vision/net"),
            lambda: limited.push(conv(), name="nlp"),
            lambda: limited.set_alias("vision/net", "staging"),
            lambda: limited.remove_alias("vision/net", "production"),
            lambda: limited.tag("vision/net", {"team": "nlp"}),
        ):
            with pytest.raises(Forbidden, match=r"only nlp/\*"):
                change()
        assert limited.show("vision/net") == before
    assert refusal(api("PUT", "models/vision/net", token=token, data=MODEL)) == (403, "forbidden")
    unchecked = api.commit(api.upload(MODEL), [recipe("net.onnx", "graph", MODEL)], "vision/net", token=token)
    assert unchecked.json[0]["refusal"]["code"] == "forbidden"
    assert [(model.name, model.latest) for model in server.local.models()] == [("NLP/bert", 1), ("vision/net", 1)]


def test_each_change_records_the_name_of_its_token(server, api):
    token = server.local.create_token("alice", "admin").token
    objects = server.app.extensions["registry"].context.objects
    earlier = journal.head(objects)
    with server.open(token) as alice:
        alice.push(conv(), name="net")
        alice.set_alias("net", "staging")
        alice.tag("net", {"team": "nlp"})
        alice.create_token("bob", "read")
        alice.revoke_token("bob")
    api("PUT", "models/other", token=token, data=MODEL)
    assert [entry.actor for entry in journal.entries(objects, earlier)] == ["alice"] * 6
    assert [server.local.show(name).pushed_by for name in ("net", "other")] == ["alice", "alice"]


def test_secrets_reach_neither_the_log_nor_the_database_nor_the_store(server, api, isolated, caplog):
    caplog.set_level(logging.DEBUG, "registry")
    with server.open() as admin:
        secret = admin.create_token("alice", "write").token
        with server.open(secret) as alice:
            alice.push(conv(), name="net")
            assert api("GET", f"whoami?token={secret}", token=None).status_code == 401
            assert api("DELETE", f"tokens/{secret}").status_code == 404  # given in place of its name
            responses = api("GET", "tokens").text + api("GET", "/metrics").text
            admin.revoke_token("alice")
            with pytest.raises(Unauthorized):
                alice.models()
    assert f"alice POST {PREFIX}/uploads 200" in caplog.text
    objects = server.app.extensions["registry"].context.objects
    files = [path.read_bytes() for path in isolated.rglob("*") if path.is_file()]
    kept = b"".join([*files, repr(list(journal.entries(objects))).encode(), responses.encode(), caplog.text.encode()])
    for token in (secret, server.token):
        assert token.removeprefix("onnxreg_").encode() not in kept


def test_path_cannot_add_lines_to_the_log(api, caplog):
    caplog.set_level(logging.INFO, "registry")
    api("GET", "models/a%0Ab%1B")
    (message,) = caplog.messages
    assert message.isprintable()
