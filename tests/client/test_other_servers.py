"""Servers that send false data, or that are not a registry at all."""

from contextlib import ExitStack
from itertools import count

import msgspec
import pytest
from msgspec.structs import replace
from werkzeug.wrappers import Request, Response

from registry import Registry, RegistryError
from registry.records.recipes import version_digest
from registry.records.versions import Manifest
from tests.server.harness import frame, recipe
from tests.support.models import conv
from tests.support.serving import listening

MODEL = conv().SerializeToString()
GRAPH = recipe("net.onnx", "graph", MODEL)
(WHOLE,) = GRAPH.filler


@pytest.fixture
def mock():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(listening(Request.application(answer)))


@pytest.fixture
def pull(mock, tmp_path, monkeypatch):
    """Pulls the given manifest from a mock server, to the cache and to a folder, and returns the error codes."""
    offered = []

    def answer(request):
        if request.method == "GET":
            return Response(msgspec.json.encode(offered[-1]))
        return Response(frame(MODEL) * len(request.json["hashes"]))

    def codes(files, digest=None, ref="net"):
        offered.append(Manifest("net", 1, digest or version_digest(files), files))
        error_codes = set()
        for output in (None, tmp_path / "a/b/output"):
            try:
                remote.pull(ref, output)
                error_codes.add(None)
            except RegistryError as error:
                error_codes.add(error.code)
        return error_codes

    monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(tmp_path / "a/b/cache"))
    with Registry.open(mock(answer)) as remote:
        yield codes


def written(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_path_that_escapes_or_hides_is_never_written(pull, tmp_path):
    for path in ("../x", "../../x", "a/../../x", str(tmp_path / "x"), "..\\x", "C:/x", ".stamp", "a/.git/x", "", "a\0"):
        assert pull([GRAPH, replace(GRAPH, path=path, role="attachment")]) == {"unsafe-path"}, path
    assert written(tmp_path) == []
    assert pull([GRAPH, replace(GRAPH, path="a/x", role="attachment")]) == {None}


def test_manifest_that_lies_writes_nothing(pull, tmp_path):
    size = len(MODEL)
    assert pull([GRAPH], digest="../../x") == {"wrong-digest"}
    assert pull([GRAPH], ref=f"net@sha256:{'0' * 12}") == {"wrong-digest"}
    assert pull([replace(GRAPH, sha256="0" * 64)]) == {"wrong-digest"}
    assert pull([replace(GRAPH, size=size + 1)]) == {"bad-recipe"}
    assert pull([replace(GRAPH, size=size - 1, filler=[replace(WHOLE, size=size - 1)])]) == {"bad-recipe"}
    assert pull([replace(GRAPH, size=2 * size, payloads=[WHOLE, WHOLE], filler=[])]) == {"bad-recipe"}
    assert pull([replace(GRAPH, role="data")]) == {"bad-recipe"}
    assert pull([replace(GRAPH, filler=[replace(WHOLE, hash="0" * 64)])]) == {"bad-answer"}
    assert pull([GRAPH, GRAPH]) == {"duplicate-path"}
    assert written(tmp_path) == []


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirect_is_reported_and_not_followed(mock, status):
    reached = []
    elsewhere = mock(lambda request: reached.append(request) or Response("{}"))
    url = mock(lambda _: Response(status=status, headers={"Location": elsewhere}))
    with Registry.open(url, token="secret") as remote, pytest.raises(RegistryError, match=f"redirects to {elsewhere}"):
        remote.whoami()
    assert reached == []


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b"<html>"),
        (200, b""),
        (200, b'{"name": "\xff", "role": "read"}'),
        (202, b"Accepted"),
        (400, b'{"error": {"code": "\xff", "message": ""}}'),
        (418, b"[]"),
    ],
)
def test_answer_of_something_that_is_no_registry_names_its_address(mock, status, body):
    asked = count()
    url = mock(lambda _: Response(body, status) if next(asked) < 20 else Response('{"name": "x", "role": "read"}'))
    with Registry.open(url) as remote, pytest.raises(RegistryError, match=url):
        remote.whoami()


def test_token_of_the_environment_goes_only_to_the_address_beside_it(mock, monkeypatch):
    def echo(request):
        return Response(msgspec.json.encode({"name": request.headers.get("Authorization", ""), "role": "read"}))

    own, other = mock(echo), mock(echo)
    monkeypatch.setenv("ONNX_REGISTRY_URL", own)
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", "secret\n")
    for address, expected in ((None, "Bearer secret"), (f"{own}/", "Bearer secret"), (other, ""), (f"{own}/x", "")):
        with Registry.open(address) as remote:
            assert remote.whoami().name == expected


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_proxy_of_the_environment_is_used_with_or_without_its_scheme(mock, monkeypatch, scheme):
    proxy = mock(lambda request: Response(msgspec.json.encode({"name": request.host, "role": "read"})))
    behind = mock(lambda _: Response(status=404)).replace("127.0.0.1", "127.1")  # loopback by name is never proxied
    monkeypatch.setenv("http_proxy", proxy.replace("http://", scheme))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Registry.open(behind) as remote:
        assert remote.whoami().name == behind.removeprefix("http://")
    monkeypatch.setenv("http_proxy", proxy.replace("http", "socks5"))
    with pytest.raises(RegistryError, match="http_proxy"):
        Registry.open(behind)


def test_server_that_lacks_a_route_is_said_to_be_older(mock):
    url = mock(lambda _: Response('{"error": {"code": "no-such-route", "message": "Not found."}}', 404))
    with Registry.open(url) as remote, pytest.raises(RegistryError, match="older than this client"):
        remote.aliases()
