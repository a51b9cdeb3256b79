from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, duration, open_registry, wants_json
from registry.cli.output import bold, emit, note, table, when

if TYPE_CHECKING:
    from registry.records.tokens import Token, TokenRole


@click.group(cls=Group, short_help="Create, list and revoke the server's tokens.")
def token() -> None:
    """\b
      registry token create ci --role write --pattern 'nlp/*' --expires 90d
      registry token revoke ci

    Manage tokens. Run this on the server's machine, or from elsewhere with an admin token.
    """


@token.command(short_help="Create a token and print it, once.")
@click.argument("name")
@click.option("--role", type=click.Choice(["read", "write", "admin"]), required=True, help="What the token may do.")
@click.option("--pattern", "patterns", multiple=True, help="Let a write token change only these models.")
@click.option(
    "--expires", metavar="TIME", callback=duration, help="The token's lifetime, such as 12h or 90d. Default: never."
)
def create(name: str, role: "TokenRole", patterns: tuple[str, ...], expires: timedelta | None) -> None:
    """\b
      registry token create serving --role read
      registry token create ci --role write --pattern 'nlp/*' --expires 90d

    Create a token. The log shows its NAME as the author of the changes made with it.
    """
    emit(open_registry().create_token(name, role, patterns=patterns, expires=expires), lambda created: [created.token])
    if not wants_json():
        note("Keep it safe: it is stored hashed and cannot be shown again.")


@token.command("list", short_help="List the tokens.")
def list_() -> None:
    """\b
      registry token list

    List the tokens that have not been revoked.
    """
    tokens = open_registry().tokens()
    emit({"tokens": tokens}, lambda _: token_table(tokens))


def token_table(tokens: "list[Token]", indent: str = "") -> Iterator[str]:
    rows = [
        (
            bold(entry.name),
            entry.role,
            ", ".join(entry.patterns),
            when(entry.created_at),
            when(entry.expires_at) if entry.expires_at else "",
        )
        for entry in tokens
    ]
    return table(["name", "role", "may change", "created", "expires"], rows, indent)


@token.command(short_help="Stop a token from working.")
@click.argument("name")
def revoke(name: str) -> None:
    """\b
      registry token revoke ci

    Stop a token from working, at once and on every server.
    """
    emit(open_registry().revoke_token(name), lambda revoked: [f"Revoked {revoked.name}."])
