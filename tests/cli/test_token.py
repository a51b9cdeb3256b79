import os
from datetime import datetime, timedelta

import pytest

from registry.client import credentials
from tests.support.serving import listening


@pytest.fixture(params=["folder", "http"])
def anywhere(request, monkeypatch):
    if request.param == "http":
        server = request.getfixturevalue("server")
        monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
        monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.token)


def code(cli, *arguments):
    return cli.json(*arguments, status=1)["error"]["code"]


def test_token_is_printed_alone_and_once_and_is_listed_until_it_is_revoked(cli, anywhere):
    created = cli("token", "create", "ci@nlp", "--role", "write", "--pattern", "nlp/*", "--expires", "90d")
    (secret,) = created.stdout.split()
    assert secret.startswith("onnxreg_")
    token = cli.json("token", "list")["tokens"][0]
    assert (token["name"], token["role"], token["patterns"]) == ("ci@nlp", "write", ["nlp/*"])
    lifetime = datetime.fromisoformat(token["expires_at"]) - datetime.fromisoformat(token["created_at"])
    assert round(lifetime / timedelta(days=1)) == 90
    assert "nlp/*" in cli("token", "list").stdout
    assert secret not in created.stderr + str(token) + cli("token", "list").output
    assert cli("token", "revoke", "CI@nlp").stdout == "Revoked ci@nlp.\n"
    assert "ci@nlp" not in cli("token", "list").stdout


def test_token_that_cannot_be_made_or_found_says_why(cli, anywhere):
    cli("token", "create", "ci", "--role", "read")
    assert code(cli, "token", "create", "CI", "--role", "admin") == "token-exists"
    assert code(cli, "token", "create", "a b", "--role", "read") == "bad-name"
    assert code(cli, "token", "create", "new", "--role", "read", "--pattern", "nlp/*") == "bad-input"
    assert code(cli, "token", "create", "new", "--role", "write", "--pattern", "a/b/*") == "bad-name"
    assert code(cli, "token", "create", "new", "--role", "read", "--expires", "0d") == "bad-input"
    assert code(cli, "token", "revoke", "absent") == "no-such-token"
    assert "90d" in cli("token", "create", "new", "--role", "read", "--expires", "soon", status=2).stderr


def test_login_lasts_until_logout_and_holds_for_that_address_alone(cli, server):
    assert code(cli, "list", "--registry", server.url) == "unauthorized"
    output = cli("login", f"{server.url}/", input=f"{server.token}\n").output
    assert "as tester (admin)" in output
    assert server.token not in output
    assert os.name == "nt" or credentials.path().stat().st_mode & 0o077 == 0
    assert cli.json("list", "--registry", server.url)["models"] == []
    with listening(server.app) as other:
        assert code(cli, "list", "--registry", other) == "unauthorized"
        cli("login", other, input=server.token)
        cli("logout", server.url)
        assert code(cli, "list", "--registry", server.url) == "unauthorized"
        assert credentials.saved() == {other: server.token}


def test_login_that_fails_keeps_the_token_that_was_saved(cli, server):
    cli("login", server.url, input=server.token)
    assert "unknown" in cli("login", server.url, input="wrong", status=1).stderr
    assert "No token" in cli("login", server.url, input="", status=2).stderr
    assert "address" in cli("login", input=server.token, status=2).stderr
    assert credentials.saved() == {server.url: server.token}


def test_token_of_the_environment_wins_over_a_saved_one(cli, server, monkeypatch):
    cli("login", server.url, input=server.token)
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.local.create_token("reader", "read").token)
    monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
    assert code(cli, "token", "list") == "forbidden"


@pytest.mark.parametrize("content", [b"{", b'{"a": "\xff"}'])
def test_damaged_file_of_tokens_is_named(cli, server, content):
    credentials.path().parent.mkdir()
    credentials.path().write_bytes(content)
    assert "tokens.json is damaged" in cli("list", "--registry", server.url, status=1).stderr


def test_whoami_names_the_caller_the_role_and_the_registry(cli, server, monkeypatch):
    assert cli("whoami").stdout.endswith(f" (admin) at {server.local.address}\n")
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.local.create_token("ci", "write", patterns=["nlp/*"]).token)
    monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
    assert cli("whoami").stdout == f"ci (write, for nlp/*) at {server.url}\n"
    assert cli.json("whoami") == {"name": "ci", "role": "write", "patterns": ["nlp/*"], "url": server.url}
