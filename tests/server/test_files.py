import hashlib

import pytest

from registry import Damaged
from tests.server.harness import refusal
from tests.support.models import conv, mlp, save

MODEL = mlp().SerializeToString()
SIZE, ETAG = len(MODEL), f'"{hashlib.sha256(MODEL).hexdigest()}"'


@pytest.fixture
def get(server, api):
    server.local.push(mlp(), name="net")
    return lambda method="GET", **headers: api(
        method, "files/net", headers={name.replace("_", "-"): value for name, value in headers.items()}
    )


def test_plain_upload_is_the_same_version_as_a_push(server, api):
    path = "models/nlp/bert?alias=staging&alias=&tag=team=a=b&metric=f1=0.5&message=first"
    pushed = api("PUT", path, data=MODEL, content_type="application/x-www-form-urlencoded").json
    shown = server.local.show("nlp/bert:staging")
    assert (shown.tags, shown.metrics, shown.message) == ({"team": "a=b"}, {"f1": 0.5}, "first")
    again = server.local.push(mlp(), name="nlp/bert")
    assert (again.created, again.digest) == (False, pushed["digest"])
    assert api("GET", "files/nlp/bert:staging").data == MODEL


def test_plain_upload_that_is_wrong_says_how_and_leaves_nothing(server, api, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for query, options, status in (
        ("", {"data": b""}, 422),
        ("", {"data": b"<html>"}, 422),
        ("", {"data": MODEL[:-9]}, 422),
        ("", {"data": MODEL, "environ_overrides": {"CONTENT_LENGTH": str(SIZE + 1)}}, 400),
        ("", {"data": MODEL, "content_type": "multipart/form-data; boundary=x"}, 400),
        ("?tag=team", {"data": MODEL}, 400),
        ("?metric=f1=nan", {"data": MODEL}, 400),
        ("?aliases=staging", {"data": MODEL}, 400),
        ("?parent=absent", {"data": MODEL}, 404),
    ):
        response = api("PUT", f"models/net{query}", **options)
        assert response.status_code == status, response.text
        assert str(tmp_path) not in response.text
    assert (server.local.models(), list(tmp_path.iterdir())) == ([], [])


def test_head_gives_the_headers_of_a_download_and_no_body(get):
    whole, head = get(), get("HEAD")
    assert (whole.data, whole.headers["ETag"], whole.content_length) == (MODEL, ETAG, SIZE)
    assert (head.data, head.headers) == (b"", whole.headers)


def test_any_range_gives_those_bytes(server, get):
    edges = [0, 1, 500, 102_400, 103_000, 110_000, SIZE - 700, SIZE - 1]
    ranges = {f"{first}-{last}": (first, last + 1) for first in edges for last in edges if first <= last}
    ranges |= {"7-": (7, SIZE), "-7": (SIZE - 7, SIZE), f"-{2 * SIZE}": (0, SIZE), f"7-{2 * SIZE}": (7, SIZE)}
    for byte_range, (start, stop) in ranges.items():
        response = get(Range=f"bytes={byte_range}")
        assert (response.status_code, response.headers["Content-Range"]) == (206, f"bytes {start}-{stop - 1}/{SIZE}")
        assert response.data == MODEL[start:stop]


def test_range_past_the_end_is_refused_and_one_not_understood_is_ignored(get):
    past = get(Range=f"bytes={SIZE}-")
    assert (refusal(past), past.headers["Content-Range"]) == ((416, "bad-range"), f"bytes */{SIZE}")
    for byte_range in ("bytes=0-1,5-6", "lines=1-2", "bytes=9-1", "nonsense"):
        assert get(Range=byte_range).data == MODEL


def test_etag_spares_a_download_and_keeps_a_resumed_one_from_mixing_versions(server, get):
    assert (get(If_None_Match=ETAG).status_code, get(If_None_Match=ETAG).data) == (304, b"")
    assert get(Range="bytes=7-", If_Range=ETAG).data == MODEL[7:]
    server.local.push(mlp(1), name="net")
    for response in (get(If_None_Match=ETAG), get(Range="bytes=7-", If_Range=ETAG)):
        assert (response.status_code, response.data) == (200, mlp(1).SerializeToString())


def test_each_file_of_a_bundle_is_a_download_and_never_a_page(server, api, tmp_path):
    save(mlp(), tmp_path / "onnx/encoder.onnx", external="encoder.data")
    save(conv(), tmp_path / "onnx/decoder.onnx")
    (tmp_path / "résumé; 100%.html").write_text("<script></script>")
    (tmp_path / "empty").touch()
    server.local.push(tmp_path, name="nlp/net", bundle=True)
    for file in server.local.show("nlp/net").files:
        response = api("GET", f"files/nlp/net:1/-/{file.path.replace('%', '%25')}")
        assert (response.data, response.mimetype) == ((tmp_path / file.path).read_bytes(), "application/octet-stream")
        assert response.headers["Content-Disposition"].startswith("attachment;")
        assert response.headers["Content-Disposition"].isascii()
    assert api("GET", "files/nlp/net%23decoder.onnx").data == conv().SerializeToString()
    assert refusal(api("GET", "files/nlp/net")) == (404, "no-such-graph")
    assert refusal(api("GET", "files/nlp/net/-/../../registry.db")) == (404, "no-such-file")


def test_damaged_chunk_is_never_handed_out(server, api, isolated):
    server.local.push(mlp(), name="net")
    max((isolated / "registry/store/chunks").rglob("*-*"), key=lambda path: path.stat().st_size).write_bytes(b"x")
    assert refusal(api("GET", "files/net")) == (424, "damaged")
    with server.open() as remote, pytest.raises(Damaged):
        remote.pull("net")


def test_refusals_of_several_files_give_advice_that_curl_can_follow(server, api, tmp_path):
    external = save(mlp(), tmp_path / "a.onnx", external="a.data")
    save(conv(), tmp_path / "b.onnx")
    server.local.push(tmp_path, name="pair", bundle=True)
    assert api("GET", "files/pair").json["error"] == {
        "code": "no-such-graph",
        "message": "pair has several graphs: a.onnx, b.onnx. "
        "Ask for all as /api/v1/archives/pair:1, or for each file as /api/v1/files/pair:1/-/PATH.",
    }
    response = api("PUT", "models/net", data=external.read_bytes())
    assert refusal(response) == (422, "missing-data")
    assert "a.data is missing" in response.text
    assert "registry push" in response.text
    assert "beside it" not in response.text
