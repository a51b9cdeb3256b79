"""The server verifies everything that a client claims about the bytes it uploads."""

from pathlib import Path

import onnx
import pytest
from blake3 import blake3
from msgspec.structs import replace

from registry.records.recipes import ChunkRef, version_digest
from registry.store import journal
from tests.server.harness import frame, recipe, refusal
from tests.support.models import conv, mlp, save

MODEL, NOTES = conv().SerializeToString(), b"notes"
GRAPH, ATTACHED = recipe("net.onnx", "graph", MODEL), recipe("notes.txt", "attachment", NOTES)
(WHOLE,) = GRAPH.filler
ESCAPING = ["../x", "a/../../x", "/x", "C:/x", "..\\x", ".env", "a/.git/x", "", "a//b", "a/", "a\0b", "x" * 256]


def test_chunk_with_the_wrong_digest_is_not_stored(api):
    hashes = [blake3(data).hexdigest() for data in (MODEL, NOTES)]
    response = api("POST", f"uploads/{api.upload()}/chunks", data=frame(NOTES, claimed=MODEL))
    assert refusal(response) == (400, "wrong-digest")
    assert api("POST", "chunks/missing", json={"hashes": hashes}).json == hashes


def test_body_that_ends_inside_a_chunk_is_refused(api):
    for length in (10, 37, 40):
        response = api("POST", f"uploads/{api.upload()}/chunks", data=frame(NOTES)[:length])
        assert refusal(response) == (400, "bad-request")


def test_upload_that_was_never_started_takes_nothing(api):
    assert refusal(api("POST", f"uploads/{'0' * 16}/chunks", data=frame(NOTES))) == (409, "upload-ended")
    assert refusal(api.commit("0" * 16, [GRAPH])) == (409, "upload-ended")
    assert refusal(api("POST", "uploads/../chunks", data=frame(NOTES))) == (400, "bad-request")


def test_recipes_that_lie_make_no_version(server, api):
    size, upload = len(MODEL), api.upload(MODEL, NOTES)
    overlapping = replace(GRAPH, size=2 * size, payloads=[WHOLE, replace(WHOLE, offset=1)], filler=[])
    lies = {
        "file's size": ([replace(GRAPH, size=size + 1)], "bad-recipe"),
        "chunk's size": ([replace(GRAPH, size=size - 1, filler=[replace(WHOLE, size=size - 1)])], "bad-recipe"),
        "negative offset": ([replace(GRAPH, payloads=[replace(WHOLE, offset=-1)], filler=[])], "bad-recipe"),
        "past the end": ([replace(GRAPH, payloads=[replace(WHOLE, offset=1)], filler=[])], "bad-recipe"),
        "overlap": ([overlapping], "bad-recipe"),
        "graph's sha256": ([replace(GRAPH, sha256="0" * 64)], "wrong-digest"),
        "attachment's sha256": ([GRAPH, replace(ATTACHED, sha256=GRAPH.sha256)], "wrong-digest"),
        "not a sha256": ([replace(GRAPH, sha256="abc")], "bad-recipe"),
        "no files": ([], "bad-recipe"),
        "no graph": ([replace(GRAPH, role="attachment")], "bad-recipe"),
        "text as a graph": ([replace(ATTACHED, role="graph")], "plain-text"),
        "data that no graph reads": ([GRAPH, replace(ATTACHED, role="data")], "bad-recipe"),
        "unknown role": ([GRAPH, replace(ATTACHED, role="other")], "bad-request"),
        "chunk not sent": ([replace(GRAPH, filler=[ChunkRef("0" * 64, size, 0)])], "missing-chunks"),
        "one path twice": ([GRAPH, GRAPH], "duplicate-path"),
        "file as a folder": ([GRAPH, replace(ATTACHED, path="net.onnx/notes")], "duplicate-path"),
    }
    assert {lie: refusal(api.commit(upload, files))[1] for lie, (files, _) in lies.items()} == {
        lie: code for lie, (_, code) in lies.items()
    }
    assert server.local.models() == []
    assert api.commit(upload, [GRAPH, ATTACHED]).json[0]["pushed"]["version"] == 1


def test_server_fills_in_a_sha256_that_the_client_leaves_out(server, api):
    files = [replace(file, sha256="") for file in (GRAPH, ATTACHED)]
    pushed = api.commit(api.upload(MODEL, NOTES), files).json[0]["pushed"]
    assert server.local.show(pushed["name"]).files == [GRAPH.file(), ATTACHED.file()]
    assert pushed["digest"] == version_digest([GRAPH, ATTACHED])


def test_external_data_must_be_complete_and_have_the_data_role(server, api, tmp_path):
    graph = save(mlp(), tmp_path / "net.onnx", external="weights.bin").read_bytes()
    data = (tmp_path / "weights.bin").read_bytes()
    upload = api.upload(graph, data, data[:-1])
    for others in ([], [recipe("weights.bin", "attachment", data)], [recipe("weights.bin", "data", data[:-1])]):
        assert api.commit(upload, [recipe("net.onnx", "graph", graph), *others]).status_code in (400, 422)
    assert server.local.models() == []


def test_graph_metadata_does_not_depend_on_how_the_client_chunked_the_file(server, api):
    model = mlp().SerializeToString()
    parts = [model[:1001], model[1001:150_003], model[150_003:]]
    chunks = [ChunkRef(blake3(part).hexdigest(), len(part), model.index(part)) for part in parts]
    api.commit(api.upload(*parts), [replace(recipe("model.onnx", "graph", model), payloads=chunks, filler=[])], "odd")
    server.local.push(mlp(), name="usual")
    assert server.local.show("odd", tensors=True).graphs == server.local.show("usual", tensors=True).graphs


def test_paths_that_escape_or_hide_are_refused(server, api):
    upload = api.upload(MODEL, NOTES)
    for path in ESCAPING:
        assert refusal(api.commit(upload, [GRAPH, replace(ATTACHED, path=path)])) == (400, "unsafe-path"), path
    for path in filter(None, ESCAPING):
        response = api("PUT", "models/net", query_string={"filename": path}, data=MODEL)
        assert refusal(response) == (400, "unsafe-path"), path
    assert server.local.models() == []


@pytest.mark.parametrize("location", ["weights.bin", "../weights.bin", "{folder}/weights.bin"])
def test_uploaded_model_cannot_name_a_file_on_the_server(server, api, tmp_path, monkeypatch, location):
    model = onnx.load(save(mlp(), tmp_path / "net.onnx", external="weights.bin"), load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location.format(folder=tmp_path) if entry.key == "location" else entry.value
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert api("PUT", "models/net", data=model.SerializeToString()).status_code in (400, 422)
    assert server.local.models() == []


def test_commit_sent_again_after_the_store_failed_is_in_the_journal_when_it_is_acknowledged(server, api, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    objects, upload = server.app.extensions["registry"].context.objects, api.upload(MODEL)
    earlier = journal.head(objects)
    with monkeypatch.context() as patch:
        patch.setattr(journal, "append", full)
        assert refusal(api.commit(upload, [GRAPH])) == (503, "unavailable")
    assert api.commit(upload, [GRAPH]).json[0]["pushed"]["version"] == 1
    assert journal.head(objects) == earlier + 1


def test_push_beside_known_data_heals_a_chunk_that_the_store_has_lost(server, api, tmp_path):
    path = save(mlp(), tmp_path / "net.onnx", external="weights.bin")
    with server.open() as remote:
        remote.push(path)
        max(Path(server.local.address).glob("store/chunks/*/*"), key=lambda file: file.stat().st_size).unlink()
        graph = onnx.load(path, load_external_data=False)
        graph.doc_string = "another graph"
        path.write_bytes(graph.SerializeToString())
        remote.push(path)
        pulled = Path(remote.pull("net:2").path)
    assert pulled.with_name("weights.bin").read_bytes() == path.with_name("weights.bin").read_bytes()


def test_digest_of_a_known_file_does_not_vouch_for_other_chunks(api):
    assert api.commit(api.upload(MODEL, NOTES), [GRAPH, ATTACHED]).status_code == 200
    forged = replace(recipe("notes.txt", "attachment", b"other"), sha256=ATTACHED.sha256)
    assert refusal(api.commit(api.upload(b"other"), [GRAPH, forged])) == (400, "wrong-digest")
