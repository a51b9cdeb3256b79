"""A store that has a recorded run says format 2, whatever happened to it, and no other store does."""

import shutil

import pytest

from registry import Registry
from registry.protocol.requests import RecordRun
from registry.records.errors import Conflict, Unavailable
from registry.service.context import Context
from registry.store import journal
from tests.support.models import conv
from tests.support.runs import graph_run, record, reported


def format_of(registry):
    return journal.read_marker(registry._backend.context.objects).format


def test_only_the_first_run_raises_the_format(stack, tmp_path):
    with Registry.open() as registry, Registry.open(tmp_path / "backup") as backup:
        registry.push(conv(), name="net", tags={"action": "run"})
        with pytest.raises(Conflict):
            registry._backend.call(RecordRun("net", "0" * 64, reported(graph_run("net.onnx"))))
        registry.verify()
        registry.recover()
        registry.copy_to(backup)
        assert (format_of(registry), format_of(backup)) == (1, 1)
        record(registry, "net")
        registry.copy_to(backup)
        assert (format_of(registry), format_of(backup)) == (2, 2)


def test_nothing_is_recorded_if_the_marker_cannot_be_written(registry, monkeypatch):
    def fail(*_):
        raise Unavailable("The store is down.")

    registry.push(conv(), name="net")
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(journal, "write_marker", fail)
        record(registry, "net")
    assert (format_of(registry), len(registry.log())) == (1, 1)
    record(registry, "net")
    assert format_of(registry) == 2


def test_the_marker_is_raised_before_the_journal_is_written(registry, monkeypatch):
    registry.push(conv(), name="net")
    monkeypatch.setattr(Context, "write_journal", lambda _: None)
    record(registry, "net")
    assert format_of(registry) == 2


@pytest.mark.parametrize("loss", ["database", "store", "marker", "older marker"])
def test_recovery_keeps_the_runs_and_the_format(loss, root, tmp_path):
    with Registry.open() as registry:
        registry.push(conv(), name="net")
        older = shutil.copytree(root / "store", tmp_path / "older")
        runs = [record(registry, "net")]
    if loss in ("database", "marker"):
        (root / "registry.db").unlink()
    if loss == "marker":
        (root / "store/registry.json").unlink()
    if loss == "older marker":
        shutil.copy(older / "registry.json", root / "store")
    if loss == "store":
        shutil.rmtree(root / "store")
        shutil.copytree(older, root / "store")
    with Registry.open() as registry:
        assert not registry.recover(salvage=loss == "marker").failed
        assert (format_of(registry), registry.show("net").runs) == (2, runs)
        assert registry.verify().ok


def test_verify_raises_an_older_marker(registry):
    registry.push(conv(), name="net")
    record(registry, "net")
    objects = registry._backend.context.objects
    journal.write_marker(objects, journal.read_marker(objects).identity, 1)
    assert registry.verify().ok
    assert format_of(registry) == 2


def test_a_lost_postgresql_database_gets_its_runs_back_from_s3(team_stack, team_services, monkeypatch):
    with Registry.open() as registry:
        registry.push(conv(), name="net")
        runs = [record(registry, "net")]
    with team_services.registry() as empty:
        monkeypatch.setenv("ONNX_REGISTRY_DATABASE", empty["ONNX_REGISTRY_DATABASE"])
        with Registry.open() as registry:
            assert not registry.recover().failed
            assert registry.show("net").runs == runs
