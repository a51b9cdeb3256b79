import msgspec
import pytest

from registry.protocol.requests import RecordRun
from registry.records.errors import BadInput, Forbidden
from registry.records.run import RunSettings
from registry.run import record as client
from tests.support.models import conv, save
from tests.support.runs import graph_run, record, reported


def test_only_a_token_that_may_write_the_model_records_and_others_run_nothing(server, monkeypatch, tmp_path):
    digest = server.local.push(path := save(conv(), tmp_path / "net.onnx")).digest
    monkeypatch.setattr(client, "run_alone", lambda *_: pytest.fail("The model was run."))
    for name, role, patterns in (("reader", "read", []), ("nlp", "write", ["nlp/*"])):
        with server.open(server.local.create_token(name, role, patterns=patterns).token) as remote:
            with pytest.raises(Forbidden):
                client.run_and_record(remote._backend, "net", RunSettings())
            with pytest.raises(Forbidden):
                remote._backend.call(RecordRun("net", digest, reported(graph_run("net.onnx"))))
    with server.open(server.local.create_token("ci", "write", patterns=["net"]).token) as remote:
        for subject in (path, str(path)):
            with pytest.raises(BadInput, match="Push it"):
                client.run_and_record(remote._backend, subject, RunSettings())
        assert record(remote, "net").recorded_by == "ci"


def test_a_client_cannot_choose_the_author(api, server, tmp_path):
    digest = server.local.push(save(conv(), tmp_path / "net.onnx")).digest
    run = msgspec.to_builtins(reported(graph_run("net.onnx"))) | {"recorded_by": "someone"}
    assert api("POST", "runs/net", json={"digest": digest, "run": run}).json["recorded_by"] == "tester"
