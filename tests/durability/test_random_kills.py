"""Clients that push, pull, delete, collect and copy, and are killed at random moments."""

import multiprocessing
import os
import random
import time
from copy import deepcopy

from registry import Registry
from tests.durability.faults import needs_fork
from tests.durability.support import NOW, assert_whole, pulled, tuned
from tests.support.models import mlp

FAMILY = [mlp(), tuned(mlp(), 1), tuned(mlp(), 2, only="w0"), mlp(1)]
KILLS = int(os.environ.get("REGISTRY_TESTS_KILLS", 12))


def model_for(label):
    model = deepcopy(random.Random(label).choice(FAMILY))
    model.doc_string = label
    return model


def client(seed, notes, backup):
    """Notes a push once it is acknowledged, and a delete before it is asked for."""
    chance = random.Random(seed)
    with Registry.open() as registry, Registry.open(backup) as copy, open(notes, "a", buffering=1) as file:
        for step in range(1000):
            ref = registry.push(model_for(label := f"{seed}-{step}"), name="net").ref
            file.write(f"{ref} {label}\n")
            assert pulled(registry, ref) == model_for(label).SerializeToString()
            if chance.random() < 0.6:
                file.write(f"{ref} deleted\n")
                registry.delete(ref)
                registry.gc(older_than=NOW)
            elif chance.random() < 0.3:
                assert registry.copy_to(copy).failed == []


@needs_fork
def test_clients_killed_at_random_lose_nothing_that_was_acknowledged(stack, tmp_path):
    def start(seed):
        arguments = seed, notes, tmp_path / f"backup{seed % 3}"
        (process := multiprocessing.get_context("fork").Process(target=client, args=arguments)).start()
        return process

    def kill(process):
        assert process.is_alive()
        process.kill()
        process.join()

    chance, notes = random.Random(0), tmp_path / "notes"
    with Registry.open() as registry, open(notes, "w") as file:
        print(registry.push(model_for("first"), name="net").ref, "first", file=file)
    clients = [start(seed) for seed in range(3)]
    try:
        for seed in range(3, 3 + KILLS):
            lines, deadline = notes.read_text().count("\n"), time.monotonic() + 60
            while notes.read_text().count("\n") == lines and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(chance.random() * 0.3)
            kill(clients[seed % 3])
            clients[seed % 3] = start(seed)
        for process in clients:
            kill(process)
    finally:
        for process in clients:
            process.kill()
    noted = [line.split() for line in notes.read_text().splitlines()]
    pushes = [ref for ref, label in noted if label != "deleted"]
    assert len(pushes) == len(set(pushes)) > KILLS / 3
    with Registry.open() as registry:
        registry.gc(older_than=NOW)
        assert_whole(registry, {ref: model_for(label) for ref, label in dict(noted).items() if label != "deleted"})
