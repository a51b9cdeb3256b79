from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from registry.cli.command import FAILED, Group, finish, open_registry, wants_json
from registry.cli.output import bold, emit, note, styled, table, when
from registry.records.text import plural

if TYPE_CHECKING:
    from registry.records.webhooks import Webhook


@click.group(cls=Group, short_help="Have the server call a URL when something changes.")
def webhook() -> None:
    """\b
      registry webhook add deploy https://deploy.example.com/hook --event alias
      registry webhook list

    Manage webhooks. This needs an admin token, and a server that was started with --webhook-host.
    """


@webhook.command(short_help="Add a webhook and print its secret, once.")
@click.argument("name")
@click.argument("url")
@click.option(
    "--event",
    "events",
    multiple=True,
    metavar="ACTION",
    help="Send only these actions of the log, such as push or alias; alias covers rollbacks. Default: all.",
)
@click.option("--pattern", "patterns", multiple=True, help="Send only the changes to these models.")
def add(name: str, url: str, events: tuple[str, ...], patterns: tuple[str, ...]) -> None:
    """\b
      registry webhook add deploy https://deploy.example.com/hook --event alias --pattern 'nlp/*'

    Add a webhook. It gets the changes from now on, in order and at least once, signed with the secret.
    """
    registry = open_registry()
    emit(registry.add_webhook(name, url, events=events, patterns=patterns), lambda added: [added.secret])
    if not wants_json():
        note("Give this secret to the receiver, to check signatures with. It is not shown again.")
        if "://" not in registry.address:
            note("Events are sent only while `registry serve` runs on this registry.")


@webhook.command("list", short_help="List the webhooks, with their last result and backlog.")
def list_() -> None:
    """\b
      registry webhook list

    List the webhooks. Only the host of each URL is shown, since the rest may be a secret.
    """
    webhooks = open_registry().webhooks()
    emit({"webhooks": webhooks}, lambda _: _webhook_lines(webhooks))


def _webhook_lines(webhooks: "list[Webhook]") -> Iterable[str]:
    rows = [
        (
            bold(hook.name),
            hook.host,
            ", ".join(hook.events) or "all",
            ", ".join(hook.patterns),
            f"{hook.backlog:,}",
            _last_result(hook),
        )
        for hook in webhooks
    ]
    headings = ["name", "host", "events", "models", ">backlog", "last result"]
    return table(headings, rows) if rows else ["There are no webhooks."]


def _last_result(hook: "Webhook") -> str:
    if not hook.last:
        return "none yet"
    text = f"{when(hook.last.at)} {hook.last.message}"
    if hook.last.is_gone:
        text += f"; stopped until `registry webhook test {hook.name}` succeeds"
    elif hook.retry_at:
        text += f"; {plural(hook.failures, 'failure')}, next try at {hook.retry_at.astimezone():%H:%M:%S}"
    return text if hook.last.ok else styled(text, fg="red")


@webhook.command(short_help="Send a test event now.")
@click.argument("name")
def test(name: str) -> None:
    """\b
      registry webhook test deploy

    Send a signed event of the type `test`, and exit 1 unless the receiver accepts it. If it does, a backlog that is
    waiting for its next try is sent at once.
    """
    delivery = open_registry().test_webhook(name)
    emit(delivery, lambda _: [f"{'Delivered' if delivery.ok else 'Not delivered'}: {delivery.message}."])
    if not delivery.ok:
        finish(FAILED)


@webhook.command(short_help="Remove a webhook.")
@click.argument("name")
def rm(name: str) -> None:
    """\b
      registry webhook rm deploy

    Remove a webhook, and drop the events that it has not been sent.
    """
    removed = open_registry().remove_webhook(name)
    dropped = f", and dropped its backlog of {plural(removed.backlog, 'event')}" if removed.backlog else ""
    emit(removed, lambda _: [f"Removed {removed.name}{dropped}."])
