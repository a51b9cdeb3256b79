import pytest

from tests.support.models import mlp


@pytest.fixture(autouse=True)
def net(registry):
    for seed in (1, 2):
        registry.push(mlp(seed), name="net", alias=["production", "staging"])


def test_a_rollback_offers_the_yank_and_the_log_has_both_reasons(cli):
    assert "registry yank net:2 -m 'too slow'" in cli("alias", "rollback", "net:staging", "-m", "too slow").stderr
    cli("alias", "protect", "net:production")
    assert cli("yank", "net:2", "-m", "bad labels").stdout.splitlines() == [
        "Yanked net:2",
        "  The latest is version 1.",
        "  production still names it. It is protected, so ask an admin to run "
        "`registry alias rollback net production`, or set it to another version.",
    ]
    assert cli("alias", "rollback", "net:production").stderr == ""
    cli("alias", "set", "net:1", "canary", "-m", "known good")
    log = cli("log", "net").stdout
    for text in ("rolled back staging: 2 → 1; too slow", "yanked version 2; bad labels", "none → 1; known good"):
        assert text in log


def test_the_reason_is_shown_as_text_everywhere(cli):
    cli("yank", "net:2", status=2)
    cli("yank", "net:2", "-m", "bad \x1b[2Jlabels")
    for command in ("show net:2", "list net", "alias list", "search", "log", "diff net:2", "diff net:2 net:2"):
        output = cli(*command.split(), color=True).stdout
        assert "2Jlabels" in output
        assert "\x1b[2J" not in output
    pulled = cli("pull", "net:production")
    assert pulled.stderr.startswith("warning: net:2 is yanked: bad ")
    assert len(pulled.stderr.splitlines()) == len(pulled.stdout.splitlines()) == 1
    cli("yank", "net:1", "-m", "old")
    assert "all versions: bad " in cli("list").stdout
    assert cli.json("yank", "net:2", "--undo")["latest"] == 2


def test_a_rollback_is_advised_only_if_it_would_work(cli, registry):
    registry.set_alias("net:2", "new")
    output = cli("yank", "net:2", "-m", "bad").stdout
    assert "rollback net staging" in output and "`registry alias set net:N new`" in output
    assert "rollback net new" not in output
    registry.yank("net:1", "old")
    output = cli("yank", "net:2", "-m", "bad").stdout
    assert "rollback" not in output and "--name net --alias staging" in output
