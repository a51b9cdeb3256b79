import pytest

from registry import BadInput, Conflict, NotFound
from registry.protocol import follow_log, pagination
from tests.support.models import mlp


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(pagination, "PAGE_SIZE", 2)
    monkeypatch.setattr(follow_log, "PAGE_SIZE", 2)
    monkeypatch.setattr(follow_log, "_POLL_SECONDS", 0.01)


def test_the_entries_after_a_number_come_oldest_first(registry, refused):
    for seed in range(3):
        registry.push(mlp(seed), name="net", alias="production")
    entries = registry.log()[::-1]
    for after in range(len(entries) + 2):
        assert registry.log(after=after) == entries[after:]
    assert registry.log(after=1, limit=3) == entries[1:4]
    assert [entry.version for entry in registry.log("net:production", after=0)] == [1, 2, 3]
    for wrong in (-1, 2**63):
        with refused(BadInput, "bad-input", "not the number of a log entry"):
            registry.log(after=wrong)


def test_following_gives_each_entry_once(registry, refused):
    for seed in range(3):
        registry.push(mlp(seed), name="net", alias="production")
    everything, moves = registry.follow_log(after=0), registry.follow_log("net:production")
    registry.push(mlp(3), name="other", alias="production")
    registry.set_alias("net:1", "production")
    entries = registry.log(after=0)
    assert [next(everything) for _ in entries] == entries
    assert next(moves) == entries[-1]
    registry.push(mlp(4), name="net", alias="production")
    assert (next(everything).action, next(moves).version) == ("push", 4)
    with refused(NotFound, "no-such-model"):
        registry.follow_log("typo")
    with refused(Conflict, "log-behind"):
        next(registry.follow_log(after=1000))
