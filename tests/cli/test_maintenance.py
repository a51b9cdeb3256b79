from datetime import date

import pytest

from tests.durability.support import flip, objects
from tests.support.models import conv


@pytest.fixture(autouse=True)
def three_versions(registry):
    for seed in range(3):
        registry.push(conv(seed), name="net", alias="production")


def test_log_and_alias_commands_report_what_moved(cli):
    assert "is now version 2 (was 3)" in cli("alias", "rollback", "net", "production").stdout
    assert "where version 3 was expected" in cli("alias", "set", "net:1", "production", "--expect", 3, status=1).stderr
    assert "is protected" in cli("alias", "protect", "net:production").stdout
    lines = cli("log", "net:production", "--limit", 2).stdout.splitlines()
    assert "protected production" in lines[-2]
    assert "rolled back production: 3 → 2" in lines[-1]
    assert len(cli.json("log")["entries"]) == 8
    assert cli("log", "net:production", "--at", date.today()).stdout == "net:production was version 2\n"
    assert cli.json("log", "net", "--at", date.today())["aliases"] == {"latest": 3, "production": 2}
    assert "named no version" in cli("log", "net", "--at", "2001-01-01").stdout
    for wrong in (["--at", "2001-01-01"], ["net", "--at", "tuesday"], ["net:2", "--at", date.today()]):
        cli("log", *wrong, status=2)
    cli("log", "absent", status=1)


def test_nothing_is_removed_without_yes_or_a_terminal(cli, registry):
    registry.delete("net:1")
    registry.remove_alias("net", "production")
    registry.set_alias("net:3", "staging")
    before = registry.log()
    for command in (["rm", "net:2"], ["prune", "--keep-last", 1], ["gc", "--now"]):
        assert "add --yes" in cli(*command, status=2).stderr
        assert cli(*command, "--dry-run").stdout.startswith("Would ")
        assert cli.json(*command, "--dry-run", "--yes")["dry_run"]
    cli("prune", "--yes", status=2)
    assert "--all-versions" in cli("rm", "net", "--yes", status=1).stderr
    assert cli.json("rm", "net:3", "--yes", status=1)["error"]["code"] == "aliased"
    assert cli("prune", "--keep-last", 5).stdout == "Nothing to remove.\n"
    assert registry.log() == before


@pytest.mark.parametrize(("answer", "status", "trashed"), [("y", 0, 1), ("n", 1, 0)])
def test_terminal_is_asked(cli, registry, monkeypatch, answer, status, trashed):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    assert "Move net:1" in cli("rm", "net:1", input=answer, status=status).stderr
    assert registry.trash().total == trashed


def test_removing_restoring_and_freeing_say_what_they_did(cli):
    assert cli("rm", "net:1", "--yes").stdout.startswith("Moved to the trash: net:1 (")
    assert cli("restore", "net:1").stdout.startswith("Restored net:1 (")
    cli("alias", "rm", "net:production")
    assert "2 versions" in cli("prune", "net", "--keep-last", 1, "-y").stdout
    assert [hit["version"] for hit in cli.json("list", "--trash")["results"]] == [2, 1]
    assert "Trash " in cli("usage").stdout
    assert "in 0 objects" in cli("gc").stdout
    output = cli("gc", "--now", "--yes").stdout
    assert "Removed for good: 2 versions" in output
    assert "in 2 objects" in output
    assert cli.json("usage")["trash_versions"] == 0
    assert "removed version 2 for good" in cli("log").stdout
    cli("restore", "net:1", status=1)


def test_verify_exits_1_until_the_damage_is_repaired(cli, isolated):
    assert cli("verify").stdout.startswith("All is well: 3 versions")
    cli("rm", "net:2", "--yes")
    for path in objects(isolated / "registry"):
        flip(path)
    quick = cli("verify", "--quick").stdout
    assert "were not read" in quick and "All is well" not in quick
    assert "Damaged: net:2" in cli("verify", status=1).stdout
    assert "Damaged: net:2" in cli("verify", "--full", status=1).stdout
    cli("verify", "--repair", "absent.onnx", status=1)
    assert "Repaired 1 chunk." in cli("verify", "--repair", "net.onnx", status=1).stdout
    assert [entry["version"] for entry in cli.json("verify", status=1)["damaged"]] == [2, 3]


def test_verify_and_recover_of_a_registry_that_is_not_there_fail_and_create_nothing(cli, workspace):
    for command, code in (("verify", "no-such-registry"), ("recover", "no-such-store")):
        assert cli.json(command, "--registry", "typo", status=1)["error"]["code"] == code
    assert not (workspace / "typo").exists()


def test_recover_is_advised_and_says_what_it_replayed(cli, registry, isolated):
    assert cli("recover").stdout == "The database is up to date.\nNo token is in force.\n"
    registry.close()
    (isolated / "registry/registry.db").unlink()
    assert "registry recover" in cli("gc", "--now", "--yes", status=1).stderr
    assert cli("recover").stdout == "Replayed 6 changes and indexed 3 versions.\nNo token is in force.\n"
    registry.create_token("ci", "write", patterns=["nlp/*"])
    assert cli("recover").stdout.splitlines()[-1].split()[:3] == ["ci", "write", "nlp/*"]


def test_copy_says_what_it_sent_and_exits_1_for_a_refused_model(cli, registry, workspace):
    assert "no registry at" in cli("copy", "typo", "backup", status=1).stderr
    assert not (workspace / "typo").exists()
    assert cli("copy", registry.address, "backup", "--dry-run").stdout.startswith("Would copy 3 versions of 1 model")
    assert cli("copy", registry.address, "backup").stdout.startswith("Copied 3 versions of 1 model, with 6 changes")
    assert cli.json("copy", registry.address, "backup")["sent_bytes"] == 0
    cli("push", "net.onnx", "--name", "net", "--registry", "backup")
    registry.push(conv(9), name="net")
    assert "net:4 names other bytes" in cli("copy", registry.address, "backup", status=1).stderr


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("command", "meanwhile"),
    [
        ("rm net:latest", lambda registry: registry.push(conv(9), name="net")),
        ("rm net --all-versions", lambda registry: registry.push(conv(9), name="net")),
        ("rm net --all-versions", lambda registry: registry.restore("net:1")),
        ("prune --keep-last 1", lambda registry: registry.push(conv(9), name="net")),
        ("gc --now", lambda registry: registry.delete("net:2")),
    ],
)
def test_only_what_was_shown_is_removed(cli, registry, monkeypatch, request, remote, command, meanwhile):
    registry.delete("net:1")
    cli("alias", "rm", "net:production")
    if remote:
        server = request.getfixturevalue("server")
        monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
        monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.token)
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    logs = []
    monkeypatch.setattr("click.confirm", lambda *_, **__: (meanwhile(registry), logs.append(registry.log())))
    assert "Nothing was removed" in cli(*command.split(), status=1).stderr
    assert [registry.log()] == logs
    monkeypatch.setattr("click.confirm", lambda *_, **__: True)
    cli(*command.split())
    assert [registry.log()] != logs


@pytest.fixture
def recovered_past_damage(cli, registry, isolated):
    registry.close()
    for path in objects(isolated / "registry"):
        flip(path)
    (isolated / "registry/registry.db").unlink()
    return cli("recover", status=1).stdout


def test_repair_indexes_what_recover_could_not_read(cli, recovered_past_damage):
    assert "indexed 0 versions" in recovered_past_damage
    assert "net:1 is not indexed" in cli("show", "net:1").stderr
    assert [entry["version"] for entry in cli.json("verify", "--repair", "net.onnx", status=1)["unindexed"]] == [2, 3]
    assert [hit["version"] for hit in cli.json("search", "op:Conv", "--all-versions")["results"]] == [1]
    assert not cli("show", "net:1").stderr


def test_verify_names_versions_that_are_intact_but_not_indexed(cli, registry, recovered_past_damage):
    for seed in range(3):
        registry.push(conv(seed), name="healer")
    assert "Not indexed, so searches miss them: net:1, net:2, net:3" in cli("verify", status=1).stdout
    cli("reindex", "--outdated")
    assert cli("verify").stdout.startswith("All is well")


def test_prune_says_what_it_kept_for_a_rollback(cli):
    assert "Kept for an alias to roll back to: net:2" in cli("prune", "--keep-last", 1, "--yes").stderr


def test_rollback_to_a_freed_version_names_the_next_one(cli):
    def refusal():
        return cli("alias", "rollback", "net:production", status=1).stderr

    cli("rm", "net:2", "--yes")
    cli("gc", "--now", "--yes")
    assert "gc has freed that. To go back to version 1, run `registry alias set net:1 production`" in refusal()
    cli("rm", "net:1", "--yes")
    assert "run `registry restore net:1` and `registry alias set net:1 production`" in refusal()
    cli("gc", "--now", "--yes")
    assert "No other version that it named is left" in refusal()


def test_protecting_an_alias_that_is_not_set_warns_and_is_listed(cli):
    assert not cli("alias", "protect", "net", "production").stderr
    assert "net has no alias prodution yet" in cli("alias", "protect", "net", "prodution").stderr
    rows = [line.split() for line in cli("alias", "list", "net").stdout.splitlines()[1:]]
    assert rows == [["net:production", "3", "yes"], ["net:prodution", "not", "set", "yes"]]
    cli("alias", "list", "absent", status=1)


def test_dry_run_of_a_copy_counts_a_shared_chunk_once(cli, registry):
    registry.push(conv(), name="twin")
    plan = cli.json("copy", registry.address, "backup", "--dry-run")
    assert plan == cli.json("copy", registry.address, "backup")


def test_gc_says_what_is_too_young_to_free(cli):
    assert "trash" not in cli("gc", "--yes").stdout
    cli("rm", "net:1", "--yes")
    output = cli("gc", "--yes").stdout
    assert "The trash keeps 1 version (" in output
    assert "deleted less than 7 days ago. --now" in output
    assert "less than 36 hours ago" in cli("gc", "--older-than", "36h", "--dry-run").stdout
    assert cli.json("gc", "--now", "--yes")["waiting_versions"] == 0


def test_trash_shows_when_a_version_was_deleted(cli):
    cli("rm", "net:1", "--yes")
    assert "DELETED" in cli("list", "--trash").stdout
    assert "DELETED" not in cli("list", "net").stdout
    assert cli.json("list", "--trash")["results"][0]["deleted_at"] == cli.json("log")["entries"][0]["at"]
