import re

import pytest

from tests.support.models import conv, save
from tests.support.runs import record


def test_run_says_that_it_recorded_and_show_and_log_have_it(cli, registry):
    registry.push(conv(), name="net")
    assert "Recorded" not in cli("run", "net").output + cli("show", "net").output
    assert "Recorded with net:1." in cli("run", "net", "--record").stderr
    result = cli.json("run", "net", "--record")
    assert cli.json("show", "net")["runs"] == [result]
    shown = cli("show", "net").stdout
    assert f"{result['runtime']} with CPUExecutionProvider, on {result['machine']}" in shown
    assert "Runs on generated inputs." in shown
    assert "`registry log net:1` has 1 older result." in shown
    assert "recorded a run of version 1: runs (onnxruntime" in cli("log", "net").stdout


@pytest.mark.parametrize("verdict", ["fails", "unknown"])
def test_a_graph_that_did_not_run_is_not_said_to(cli, registry, verdict):
    registry.push(conv(), name="net")
    record(registry, "net", verdict, "No kernel.\x1b[2J")
    text = cli("show", "net").stdout + cli("log", "net").stdout
    assert f"version 1: {verdict} (" in text
    assert "No kernel.\\x1b[2J" in text
    assert not re.search(r"(?i)\bruns\b", text)


def test_a_bundle_names_its_graphs(cli, registry, tmp_path):
    for seed in range(2):
        save(conv(seed), tmp_path / f"pair/part{seed}.onnx")
    registry.push(tmp_path / "pair", bundle=True)
    record(registry, "pair", "fails")
    record(registry, "pair#part1.onnx")
    shown = cli("show", "pair").stdout
    assert "part0.onnx  Fails." in shown
    assert "part1.onnx  Runs on" in shown
    assert "version 1: 2 graphs fail (" in cli("log", "pair").stdout
