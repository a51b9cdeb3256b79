import math
from datetime import timedelta

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from registry import Registry
from registry.protocol.requests import ImportHistory, Lease, RecordRun
from registry.records.errors import BadInput, Conflict, NotFound, TooLarge
from registry.records.log import now
from registry.records.run import Agreement, Latency, OutputComparison, OutputShape, RunProblem, RunSettings
from registry.run.record import record_run, run_and_record
from tests.support.models import conv, mlp, save
from tests.support.runs import graph_run, record, reported


def verdicts(version):
    return [(run.machine, {graph.path: graph.verdict for graph in run.graphs}) for run in version.runs]


def test_a_real_run_is_kept_with_the_version_that_the_alias_named(registry):
    registry.push(mlp(0), name="net", alias="staging")
    registry.push(mlp(1), name="net")
    run = run_and_record(registry._backend, "net:staging", RunSettings())
    assert (run.subject, run.graphs[0].verdict, run.recorded_by) == ("net:1", "runs", registry.whoami().name)
    assert (registry.show("net:1").runs, registry.show("net:2").runs) == ([run], [])
    assert registry.log("net:1")[0].run.graphs == run.graphs
    assert [entry.action for entry in registry.log("net:staging")] == ["alias"]


def test_show_has_the_latest_of_each_machine_and_counts_the_rest(registry, tmp_path):
    registry.push(save(mlp(), tmp_path / "net.onnx"))
    for machine, verdict in (("a", "runs"), ("b", "unknown"), ("a", "runs"), ("a", "fails")):
        record(registry, "net", verdict, machine=machine)
    version = registry.show("net")
    assert verdicts(version) == [("a", {"net.onnx": "fails"}), ("b", {"net.onnx": "unknown"})]
    assert version.older_runs == 2
    for number in range(20):
        record(registry, "net", machine=str(number))
    version = registry.show("net")
    assert (len(version.runs), version.older_runs) == (20, 4)


def test_a_run_of_one_graph_replaces_the_result_of_that_graph_only(registry, bundle):
    registry.push(bundle, bundle=True)
    record(registry, "whisper", "fails", machine="a")
    record(registry, "whisper#encoder.onnx", machine="a")
    encoder, decoder = ("a", {"onnx/encoder.onnx": "runs"}), ("a", {"onnx/decoder.onnx": "fails"})
    assert verdicts(registry.show("whisper")) == [encoder, decoder]
    assert verdicts(registry.show("whisper#decoder.onnx")) == [decoder]
    record(registry, "whisper", machine="a")
    assert (len(registry.show("whisper").runs), registry.show("whisper").older_runs) == (1, 2)


def test_bad_reports_are_refused_and_leave_no_entry(registry, refused, tmp_path):
    digest = registry.push(save(mlp(), tmp_path / "net.onnx")).digest
    good = graph_run("net.onnx")
    nan = Agreement("net.onnx", [OutputComparison("y", cosine=math.nan)])
    for run, match in (
        (reported(), "at least one graph"),
        (reported(good, good), "only once"),
        (reported(good, machine=" "), "name its machine"),
        (reported(good, machine="m" * 129), "name its machine"),
        (reported(graph_run("other.onnx")), "no graph other.onnx"),
        (reported(replace(good, agreement=Agreement("other.onnx", []))), "no graph other.onnx"),
        (reported(replace(good, agreement=nan)), "cosine is nan"),
        (reported(replace(good, latency_ms=Latency(1, math.inf))), "p95 is inf"),
        (reported(replace(good, load_ms=-1)), "negative"),
        (reported(replace(good, load_ms=None)), "lacks its load time"),
        (reported(replace(good, peak_bytes=2**70)), "64 bits"),
        (reported(replace(good, problems=[RunProblem("raises", "It raises.", "runs")])), "fails that gate"),
    ):
        with refused(BadInput, "bad-run", match):
            record_run(registry._backend, "net", digest, run)
    huge = reported(replace(good, outputs=[OutputShape("y" * 1000, "float32", [1])] * 1100))
    with refused(TooLarge, "too-large", "1 MiB"):
        registry._backend.call(RecordRun("net", digest, huge))
    with refused(Conflict, "other-files"):
        record_run(registry._backend, "net", "0" * 64, reported(good))
    assert [entry.action for entry in registry.log("net")] == ["push"]


def test_text_is_made_storable(registry, tmp_path):
    digest = registry.push(save(mlp(), tmp_path / "net.onnx")).digest
    record_run(registry._backend, "net", digest, reported(graph_run("net.onnx", "fails", "a\udcff")))
    assert registry.show("net").runs[0].graphs[0].problems[0].message == "a\\udcff"
    run = record(registry, "net", "fails", "x" * 20_000, machine="a\0b")
    assert (run.subject, run.machine, run.graphs[0].problems[0].message[-2:]) == ("net:1", "a\\x00b", "x…")
    assert registry.show("net").runs[0] == run


def test_no_local_path_is_kept(registry, tmp_path):
    model = mlp()
    registry.push(path := save(model, tmp_path / "private/net.onnx"))
    arrays = {model.graph.input[0].name: np.ones((1, 160), np.float32)}
    np.savez(samples := tmp_path / "private/cases.npz", **arrays, **{model.graph.output[0].name: np.ones((1, 1))})
    run_and_record(registry._backend, "net", RunSettings(inputs=str(samples)))
    failed = replace(reported(graph_run("net.onnx", "fails", f"{path} fails at /fc/tmp/Gemm")), subject=str(path))
    record_run(registry._backend, "net", registry.show("net").digest, failed)
    messages = [entry.run.graphs[0].problems[0].message for entry in registry.log("net") if entry.run]
    assert messages[0] == "net.onnx fails at /fc/tmp/Gemm"
    assert "that cases.npz expects" in messages[1]
    assert b"private" not in msgspec.json.encode(registry.log("net"))


def test_runs_survive_the_trash_reindex_and_copies(registry, refused, tmp_path):
    for seed in range(2):
        registry.push(conv(seed), name="net")
    record(registry, "net:1", "fails")
    runs, digest = [record(registry, "net:1")], registry.show("net:1").digest
    with Registry.open(tmp_path / "backup") as backup:
        assert not registry.copy_to(backup).failed
        assert registry.copy_to(backup).entries == 0
        assert (backup.show("net:1").runs, backup.show("net:1").older_runs) == (runs, 1)
        registry.delete("net:1")
        with refused(NotFound, "no-such-version", "trash"):
            record_run(registry._backend, "net:1", digest, runs[0])
        registry.restore("net:1")
        registry.reindex()
        assert registry.show("net:1").runs == runs
        registry.delete("net:1")
        registry.gc(older_than=timedelta())
        record(backup, "net:2", "fails")
        newer = record(registry, "net:2")
        assert not backup.copy_to(registry, restore=True).failed
    assert registry.show("net:1").runs == runs
    assert registry.show("net:2").runs == [newer]  # the older run came later
    assert registry.verify().ok


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"run": None}, "bad-entry"),
        ({"action": "tag"}, "bad-entry"),
        ({"digest": "0" * 64}, "other-files"),
        ({"run": reported(graph_run("other.onnx"))}, "bad-run"),
        ({"run": reported()}, "bad-run"),
    ],
)
def test_a_copied_run_is_checked_like_a_new_one(registry, refused, changes, code):
    registry.push(conv(), name="net")
    record(registry, "net")
    entry = replace(registry.log("net")[0], at=now(), **changes)
    with refused((BadInput, Conflict), code):
        registry._backend.call(ImportHistory(registry._backend.call(Lease([])).id, "net", [entry]))
