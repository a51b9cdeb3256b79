import os
import time
from datetime import timedelta

from registry.service import gc
from tests.durability.support import assert_whole, tuned
from tests.support.models import conv, mlp

DAY = 24 * 3600


def test_gc_removes_what_a_killed_writer_left_and_nothing_that_may_be_in_use(registry, isolated):
    registry.push(conv(), name="net")
    store = isolated / "registry/store"

    def left(key, age):
        (path := store / key).write_bytes(b"half")
        os.utime(path, (time.time() - age,) * 2)
        return path

    for path in (path for path in store.rglob("*") if path.is_file()):
        os.utime(path, (0, 0))
    keys = ["registry.json", "journal/000000000/000000000001", "journal/000000000/000000000002"]
    recent = [left(f"{key}.0000aaaa.partial", DAY - 600) for key in keys]
    foreign = [left(key, 2 * DAY) for key in ("notes.0000aaaa.partial", "journal/000000000/notes.partial")]
    kept = set(store.rglob("*"))
    abandoned = [left(f"{key}.0000bbbb.partial", DAY + 600) for key in keys]

    planned = registry.gc(dry_run=True)
    assert all(path.exists() for path in abandoned)
    done = registry.gc(older_than=timedelta())
    assert set(store.rglob("*")) == kept >= {*recent, *foreign}
    assert (planned.objects, planned.freed_bytes) == (done.objects, done.freed_bytes) == (3, 12)
    assert registry.verify(full=True).ok


def test_gc_looks_for_unneeded_chunks_without_the_lock_and_spares_one_that_a_push_takes_meanwhile(
    stack, registry, monkeypatch
):
    def overtaken(*arguments):
        uses = scan(*arguments)
        registry.push(mlp(), name="again")  # which would wait for ever if the lock were held
        return uses

    scan = gc.scan_chunks
    for model in (mlp(), tuned(mlp()), conv()):
        registry.push(model, name="net")
    registry.delete("net", all_versions=True)
    monkeypatch.setattr("registry.index.gc._CHUNKS_PER_PAGE", 2)
    monkeypatch.setattr(gc, "scan_chunks", overtaken)
    assert registry.gc(older_than=timedelta()).objects == 4
    assert_whole(registry, {"again": mlp()})
