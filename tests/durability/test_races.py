"""Pushes, pulls, deletes and gc at once, over models that share chunks and delta bases."""

import multiprocessing
import random
import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from registry import Conflict, NotFound, Registry
from registry.service import gc
from registry.store.folder import Folder
from tests.durability.faults import needs_fork, watching
from tests.durability.support import NOW, assert_whole, objects, pulled, put_back, tuned
from tests.support.models import mlp

BASE = mlp()
FAMILY = [BASE, tuned(BASE, 1), tuned(BASE, 2, only="w0"), tuned(BASE, 1, only="w1"), mlp(1)]
ROUNDS = 8


def churn(seed, results, impatient):
    """Only this process deletes what it made, so until then it must be there."""
    chance, made, kept = random.Random(seed), [], {}
    with Registry.open() as registry:
        while len(made) < ROUNDS:
            own = deepcopy(chance.choice(FAMILY))
            own.doc_string = f"{seed} {len(made)}"
            try:
                pushed = registry.push(own, name="net")
            except Conflict as error:
                assert impatient and error.code == "upload-ended", error
                continue
            made.append(pushed.version)
            kept[f"net:{pushed.version}"] = own
            for ref, expected in kept.items():
                assert pulled(registry, ref) == expected.SerializeToString()
            while len(kept) > (len(made) == ROUNDS or chance.random() < 0.5):
                registry.delete(ref := next(iter(kept)))
                del kept[ref]
    results.put((made, kept))


def sweep(done):
    with Registry.open() as registry:
        while not done.wait(0.1):
            registry.gc(older_than=NOW)


@needs_fork
@pytest.mark.parametrize("impatient", [False, True], ids=["uploads-spared", "uploads-ended"])
def test_processes_that_push_pull_delete_and_collect_lose_no_acknowledged_version(stack, monkeypatch, impatient):
    if impatient:
        monkeypatch.setattr(gc, "SHORT_IDLE", NOW)
    context = multiprocessing.get_context("fork")
    results, done = context.Manager(), context.Event()
    with results, Registry.open() as registry:
        queue = results.Queue()
        pushers = [context.Process(target=churn, args=(seed, queue, impatient)) for seed in range(3)]
        sweepers = [context.Process(target=sweep, args=(done,)) for _ in range(2)]
        for process in pushers + sweepers:
            process.start()
        for process in pushers:
            process.join(120)
        done.set()
        for process in pushers + sweepers:
            process.join(30)
            process.kill()
        assert [process.exitcode for process in pushers + sweepers] == [0] * 5
        made, kept = zip(*(queue.get() for _ in pushers), strict=True)
        assert sorted(number for numbers in made for number in numbers) == list(range(1, 3 * ROUNDS + 1))
        registry.gc(older_than=NOW)
        assert_whole(registry, {ref: model for some in kept for ref, model in some.items()})
        assert registry.usage().versions == 3


@pytest.mark.parametrize("impatient", [False, True], ids=["uploads-spared", "uploads-ended"])
def test_gc_that_frees_the_previous_version_at_any_step_of_a_push_does_not_harm_it(
    registry, root, tmp_path, monkeypatch, impatient
):
    if impatient:
        monkeypatch.setattr(gc, "SHORT_IDLE", NOW)
    registry.push(BASE, name="net")
    model = FAMILY[2]  # one weight is shared, and the other is a delta
    for step in range(1, 100):
        copy, steps = shutil.copytree(root, tmp_path / str(step)), []
        with Registry.open(copy) as pusher, Registry.open(copy) as other:

            def interfere(kind, what, step=step, steps=steps, other=other):
                if kind == "committed" or (kind == "replace" and "chunks" in what):
                    steps.append(kind)
                    if len(steps) == step:
                        other.delete("net:1")
                        other.gc(older_than=NOW)

            with watching(interfere):
                pushed = pusher.push(model, name="net")
            assert_whole(other, {f"net:{pushed.version}": model})
        if len(steps) < step:
            break
    assert 3 < step < 99


def test_pull_that_is_overtaken_by_a_delete_and_gc_says_so_and_writes_nothing(registry, tmp_path, monkeypatch):
    get = Folder.get

    def overtaken(folder, key):
        monkeypatch.setattr(Folder, "get", get)
        registry.delete("net:1")
        registry.gc(older_than=NOW)
        return get(folder, key)

    registry.push(BASE, name="net")
    monkeypatch.setattr(Folder, "get", overtaken)
    with pytest.raises(NotFound, match="just have been deleted"):
        registry.pull("net:1", tmp_path)
    assert list(tmp_path.iterdir()) == []


NAMES = st.sampled_from(["a", "b"])


class RegistryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.registry = Registry.open(self.root)
        self.live, self.trashed, self.last, self.aliased, self.backups = {}, {}, {"a": 0, "b": 0}, {}, [None]
        self.push("a", 0)

    def teardown(self):
        try:
            assert_whole(self.registry, {})
        finally:
            self.registry.close()
            shutil.rmtree(self.root)

    @rule(name=NAMES, model=st.integers(0, len(FAMILY) - 1))
    def push(self, name, model):
        latest = max((key for key in self.live if key[0] == name), default=None)
        if not latest or self.live[latest] != model:
            self.last[name] += 1
            latest = name, self.last[name]
        parent = "{}:{}".format(*max(self.live)) if self.live else None
        assert self.registry.push(FAMILY[model], name=name, parent=parent).version == latest[1]
        self.live[latest] = model

    @precondition(lambda self: self.live)
    @rule(data=st.data(), collect=st.booleans())
    def delete(self, data, collect):
        name, number = key = data.draw(st.sampled_from(sorted(self.live)))
        if self.aliased.get(name) == number:
            with pytest.raises(Conflict):
                self.registry.delete(f"{name}:{number}")
            return
        self.registry.delete(f"{name}:{number}")
        self.trashed[key] = self.live.pop(key)
        if collect:
            self.collect()

    @precondition(lambda self: self.trashed)
    @rule(data=st.data())
    def restore(self, data):
        key = data.draw(st.sampled_from(sorted(self.trashed)))
        self.registry.restore("{}:{}".format(*key))
        self.live[key] = self.trashed.pop(key)

    @precondition(lambda self: self.live)
    @rule()
    def alias(self):
        name, self.aliased[name] = max(self.live)
        self.registry.set_alias(f"{name}:{self.aliased[name]}", "production")

    @rule()
    def collect(self):
        assert [(version.name, version.version) for version in self.registry.gc(older_than=NOW).versions] == sorted(
            self.trashed
        )
        self.trashed.clear()
        assert self.registry.usage().stored_bytes == sum(path.stat().st_size for path in objects(self.root))
        assert self.live or not objects(self.root)

    @rule(data=st.data())
    def lose_the_database_and_recover(self, data):
        self.registry.close()
        put_back(self.root, self.backups[data.draw(st.integers(0, len(self.backups) - 1))])
        self.registry = Registry.open(self.root)
        assert self.registry.recover().failed == []

    @invariant()
    def holds_what_was_acknowledged(self):
        hits = self.registry.search(all_versions=True)
        assert {(hit.name, hit.version) for hit in hits} == set(self.live)
        assert {hit.name: hit.version for hit in hits if hit.aliases} == self.aliased
        assert {(hit.name, hit.version) for hit in self.registry.trash()} == set(self.trashed)
        for (name, number), model in self.live.items():
            assert pulled(self.registry, f"{name}:{number}") == FAMILY[model].SerializeToString()
        self.backups.append(shutil.copy(self.root / "registry.db", self.root / f"{len(self.backups)}.backup"))


def test_any_sequence_of_changes_and_recoveries_keeps_what_was_acknowledged():
    run_state_machine_as_test(RegistryMachine, settings=settings(max_examples=8, stateful_step_count=16))
