import io

from blake3 import blake3
from msgspec.structs import replace

from registry.protocol.routes import FRAME
from registry.records import limits
from registry.records.recipes import ChunkRef
from tests.server.harness import frame, recipe, refusal
from tests.support.models import conv

MODEL = conv().SerializeToString()
GRAPH = recipe("net.onnx", "graph", MODEL)


def assert_too_large(response, limit):
    assert refusal(response) == (413, "too-large")
    assert limit in response.json["error"]["message"]


def test_body_declared_too_large_is_refused_unread(api):
    for method, path, limit, text in (
        ("POST", "uploads", limits.REQUEST_BYTES, "32 MiB"),
        ("POST", f"uploads/{api.upload()}/chunks", limits.REQUEST_BYTES, "32 MiB"),
        ("PUT", "models/net", limits.UPLOADED_FILE_BYTES, "2,048 MiB"),
    ):
        body = io.BytesIO(b"{}")
        environ = {"CONTENT_LENGTH": str(limit + 1), "wsgi.input": body}
        assert_too_large(api(method, path, environ_overrides=environ), text)
        assert body.tell() == 0


def test_body_of_undeclared_length_is_refused_at_the_limit(api):
    body = io.BytesIO(b'{"hashes": []}' + b" " * 2 * limits.REQUEST_BYTES)
    environ = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True, "wsgi.input": body}
    assert_too_large(api("POST", "uploads", environ_overrides=environ), "32 MiB")
    assert body.tell() <= limits.REQUEST_BYTES + 1


def test_chunks_too_large_or_too_many_are_refused(api):
    path, largest = f"uploads/{api.upload()}/chunks", bytes(limits.CHUNK_MAX)
    assert_too_large(api("POST", path, data=FRAME.pack(bytes(32), 0, limits.CHUNK_MAX + 1)), "4,194,304")
    assert_too_large(api("POST", path, data=frame(b"x") * (limits.BATCH_CHUNKS + 1)), "256")
    assert api("POST", path, data=frame(b"x") * (limits.BATCH_CHUNKS - 1) + frame(largest)).status_code == 204
    assert_too_large(api("POST", "chunks/fetch", json={"hashes": [blake3(largest).hexdigest()] * 7}), "25.2 MB")


def test_version_with_too_many_files_or_chunks_is_refused(api):
    upload, count = api.upload(MODEL), limits.VERSION_CHUNKS + 1
    files = [replace(GRAPH, path=f"{index}.onnx") for index in range(limits.FILES_PER_VERSION + 1)]
    assert_too_large(api.commit(upload, files), "20,000")
    assert_too_large(
        api.commit(upload, [replace(GRAPH, size=count, filler=[ChunkRef("0" * 64, 1, 0)] * count)]), "250,000"
    )


def test_server_itself_holds_a_new_version_to_the_limits_on_parts(server, api, monkeypatch):
    monkeypatch.setattr(limits.NODES, "most", 0)
    assert_too_large(api.commit(api.upload(MODEL), [GRAPH]), "0 nodes")
    assert_too_large(api("PUT", "models/net", data=MODEL), "0 nodes")
    assert server.local.models() == []


def test_alias_or_path_past_its_limit_is_refused_and_the_limit_is_named(api):
    for options, limit in (({"alias": "x" * 129}, "128"), ({"filename": "x/" * 512 + "x"}, "1,024")):
        assert limit in api("PUT", "models/net", query_string=options, data=MODEL).json["error"]["message"]


def test_text_past_its_limit_is_refused_and_the_limit_is_named(server, api):
    for options, limit in (
        ({"message": "x" * 10_001}, "10,000"),
        ({"tag": "x" * 251 + "=x"}, "250"),
        ({"tag": "x=" + "x" * 2001}, "2,000"),
    ):
        assert_too_large(api("PUT", "models/net", query_string=options, data=MODEL), limit)
    assert refusal(api("PUT", f"models/{'x' * 129}", data=MODEL)) == (400, "bad-name")
    assert server.local.models() == []


def test_query_or_page_past_its_limit_is_refused_and_the_limit_is_named(api):
    for query, limit in (("x" * 2001, "2,000"), ("x " * 51, "50"), ("(" * 9 + "x" + ")" * 9, "8")):
        assert_too_large(api("GET", "search", query_string={"q": query}), limit)
    assert refusal(api("GET", "search?limit=1001")) == (413, "bad-limit")
    assert api("GET", "search?limit=1000").status_code == 200


def test_body_that_is_not_a_json_object_is_refused(api):
    for body in (b"[]", b"{", b'{"hashes": "\xff"}', b'{"hashes":' + b"[" * 100_000, b'{"hashes": [], "other": 1}'):
        assert refusal(api("POST", "uploads", data=body)) == (400, "bad-request")
