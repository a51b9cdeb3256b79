import pytest

from registry import Registry
from tests.server.harness import Api, read_in_process, refusal
from tests.support.models import conv
from tests.support.serving import running_server

FOREIGN = ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "[", ""]


@pytest.mark.parametrize(
    ("options", "known", "unknown"),
    [
        ({}, ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"], ["192.0.2.1"]),
        ({"host": "0.0.0.0"}, ["localhost", "192.0.2.1:8000"], []),
        ({"public_url": "https://models.example"}, ["models.example", "Models.Example:443"], ["a.models.example"]),
        ({"allowed_hosts": ("registry", "Inner.Example:80")}, ["registry:8000", "inner.example"], []),
    ],
)
def test_server_answers_only_to_its_own_names(options, known, unknown):
    with running_server(**options) as server:
        for host in known + unknown + FOREIGN:
            environ = {"HTTP_HOST": host, "HTTP_X_FORWARDED_HOST": "localhost"}
            response = Api(server)("GET", "whoami", environ_overrides=environ)
            assert refusal(response) == ((200, None) if host in known else (400, "bad-host")), host


def test_request_from_another_site_is_refused_even_with_a_token(server, api):
    for origin in ("https://other.example", "http://localhost:9", "http://localhost.other.example", "null", "", "://"):
        response = api("POST", "tokens", json={"name": "new", "role": "read"}, headers={"Origin": origin})
        assert refusal(response) == (403, "bad-origin"), origin
    assert [token.name for token in server.local.tokens()] == ["tester"]


def test_no_answer_has_cors_headers(api):
    for origin in ("http://localhost", "https://other.example"):
        for method, path in (("GET", "models"), ("OPTIONS", "models"), ("GET", "/openapi.json"), ("GET", "/absent")):
            response = api(method, path, headers={"Origin": origin, "Access-Control-Request-Method": "GET"})
            assert not [name for name, _ in response.headers if name.lower().startswith("access-control")]
            assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert api("GET", "models", headers={"Origin": "http://localhost"}).status_code == 200


@pytest.mark.parametrize("prefix", ["/ml/registry", "/api"])
def test_server_under_a_path_works_whether_or_not_the_proxy_takes_it_off(prefix, monkeypatch):
    with running_server(public_url=f"https://models.example{prefix}") as server:
        read_in_process(server.app, monkeypatch)
        api = Api(server)
        for seed, kept in enumerate((prefix, "")):
            with Registry.open(server.url + kept, token=server.token) as remote:
                assert remote.push(conv(seed), name="net").digest == remote.pull("net").digest
            assert api("GET", f"{kept}/openapi.json").json["servers"] == [{"url": prefix}]
            assert f'href="{prefix}/openapi.json"' in api("GET", f"{kept}/docs").text
        assert api("GET", "models", headers={"Origin": "https://models.example"}).status_code == 200
