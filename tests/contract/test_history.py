from datetime import UTC, datetime, timedelta
from itertools import pairwise

from registry import Conflict, Forbidden, NotFound
from tests.support.models import conv


def test_log_shows_who_moved_what_and_what_aliases_named_at_each_time(registry, refused):
    for seed in range(3):
        registry.push(conv(seed), name="net", alias="production", parent="net" if seed else None, tags={"team": "a"})
    registry.push(conv(), name="child", parent="net:2")
    registry.tag("net:1", {"team": "b"})
    assert [registry.rollback("net", "production").version for _ in range(2)] == [2, 1]
    with refused(Conflict, "no-history"):
        registry.rollback("net", "production")
    with refused(NotFound, "no-such-alias"):
        registry.rollback("net", "staging")
    for expect in (0, 2):
        with refused(Conflict, "alias-moved", "is version 1"):
            registry.set_alias("net:3", "production", expect=expect)
    assert registry.set_alias("net:3", "production", expect=1).previous == 1
    registry.remove_alias("net", "production")
    assert [registry.rollback("net", "production").version for _ in range(2)] == [3, 1]
    assert registry.set_alias("net:2", "staging", expect=0).version == 2

    moves = registry.log("NET:production")[::-1]
    path = [None, 1, 2, 3, 2, 1, 3, None, 3, 1]
    assert [(entry.previous, entry.version) for entry in moves] == list(pairwise(path))
    assert [registry.aliases_at("net", entry.at).aliases.get("production") for entry in moves] == path[1:]
    assert registry.aliases_at("net", moves[1].at).aliases == {"latest": 2, "production": 2}
    assert registry.aliases_at("net", datetime.now(UTC) - timedelta(days=1)).aliases == {}
    (label,) = (entry for entry in registry.log("net:1") if entry.action == "tag")
    assert (label.tags, label.replaced, label.actor) == ({"team": "b"}, {"team": "a"}, registry.whoami().name)
    full_log = registry.log()
    assert [entry.seq for entry in full_log] == list(range(len(full_log), 0, -1))
    assert registry.log(limit=2) == full_log[:2]
    assert not any(entry.secret or entry.files for entry in full_log)
    with refused(NotFound, "no-such-model"):
        registry.log("absent")

    assert registry.show("net:3").ancestors == registry.show("child").ancestors == ["net:2", "net:1"]
    assert registry.show("net:2").children == ["net:3", "child:1"]
    registry.delete("net:3")
    assert registry.show("net:2").children == ["child:1"]


def test_write_token_cannot_move_a_protected_alias_or_touch_other_models(server, refused):
    admin = server.local
    for name in ("net", "theirs"):
        for seed in range(3):
            admin.push(conv(seed), name=name, alias="production" if seed else ())
    admin.protect("net", "production")
    admin.delete("theirs:2")
    with server.open(admin.create_token("ci", "write", patterns=["net"]).token) as writer:
        before = admin.log()
        for attempt in (
            lambda: writer.set_alias("net:1", "Production"),
            lambda: writer.rollback("net", "production"),
            lambda: writer.remove_alias("net", "production"),
            lambda: writer.push(conv(9), name="net", alias="production"),
            lambda: writer.protect("net", "production", False),
            lambda: writer.delete("theirs:1"),
            lambda: writer.restore("theirs:2"),
            writer.gc,
            writer.verify,
            writer.recover,
        ):
            with refused(Forbidden, "forbidden"):
                attempt()
        assert admin.log() == before
        assert admin.rollback("net", "production").protected
        assert [str(ref) for ref in writer.prune(keep_last=0).versions] == ["net:1"]
        admin.protect("net", "production", False)
        assert writer.set_alias("net:3", "production").previous == 2
    assert admin.log(limit=1)[0].actor == "ci"
