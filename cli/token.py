import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, Group, duration, given_registry, open_registry, wants_json
from registry.cli.output import bold, emit, note, table, when

if TYPE_CHECKING:
    from registry.records.tokens import Role, Token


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
def create(name: str, role: "Role", patterns: tuple[str, ...], expires: timedelta | None) -> None:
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


def _server(address: str | None) -> str:
    from registry.records.settings import locate

    if not (location := locate(address or given_registry())).is_remote:
        raise click.UsageError("Give the server's address, such as https://models.example.com.")
    return location.address


@click.command(cls=Command, short_help="Save a token for a server.")
@click.argument("address", required=False)
def login(address: str | None) -> None:
    """\b
      registry login https://models.example.com
      registry login https://models.example.com < token.txt

    Check a token and save it for that address alone. It is asked for, or read from stdin.
    """
    from registry.api import Registry
    from registry.client import credentials

    address = _server(address)
    secret = (click.prompt("Token", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()).strip()
    if not secret:
        raise click.UsageError("No token came on stdin.")
    with Registry.open(address, token=secret) as registry:
        caller = registry.whoami()
    credentials.save(address, secret)
    emit(caller, lambda _: [f"Logged in to {address} as {caller.name} ({caller.role})."])
    if not wants_json():
        note(f"To use it for every command, set ONNX_REGISTRY_URL={address}")


@click.command(cls=Command, short_help="Say who you are to the registry, and which it is.")
def whoami() -> None:
    """\b
      registry whoami

    Say which registry commands use, under what name, and with what role.
    """
    from msgspec.structs import asdict

    caller = (registry := open_registry()).whoami()
    limit = f", for {', '.join(caller.patterns)}" if caller.patterns else ""
    told = f"{caller.name} ({caller.role}{limit}) at {registry.address}"
    emit(asdict(caller) | {"url": registry.address}, lambda _: [told])


@click.command(cls=Command, short_help="Forget the token saved for a server.")
@click.argument("address", required=False)
def logout(address: str | None) -> None:
    """\b
      registry logout https://models.example.com

    Forget the saved token. It stays valid until it is revoked.
    """
    from registry.client import credentials

    credentials.save(address := _server(address), None)
    emit({"url": address}, lambda _: [f"Logged out of {address}."])
