from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, duration, open_registry, wants_json
from registry.cli.output import bold, emit, note, table, when

if TYPE_CHECKING:
    from registry.records.tokens import Token, TokenRole


@click.group(cls=Group, short_help="Make, list and revoke the server's tokens.")
def token() -> None:
    """\b
      registry token create ci --role write --pattern 'nlp/*' --expires 90d
      registry token revoke ci

    Manage tokens: where the server runs, or from elsewhere with an admin's.
    """


@token.command(short_help="Make a token and print it, once.")
@click.argument("name")
@click.option("--role", type=click.Choice(["read", "write", "admin"]), required=True, help="What it may do.")
@click.option("--pattern", "patterns", multiple=True, help="Let a write token change only these models.")
@click.option("--expires", metavar="TIME", callback=duration, help="Such as 12h or 90d. Default: never.")
def create(name: str, role: "TokenRole", patterns: tuple[str, ...], expires: timedelta | None) -> None:
    """\b
      registry token create serving --role read
      registry token create ci --role write --pattern 'nlp/*' --expires 90d

    Make a token. The log names it as the author of what it changes.
    """
    emit(open_registry().create_token(name, role, patterns=patterns, expires=expires), lambda made: [made.token])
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
            bold(one.name),
            one.role,
            ", ".join(one.patterns),
            when(one.created_at),
            when(one.expires_at) if one.expires_at else "",
        )
        for one in tokens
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
