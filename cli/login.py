"""login, logout and whoami."""

import sys

import click

from registry.cli.command import Command, open_registry, registry_option, wants_json
from registry.cli.output import emit, note


def _server(address: str | None) -> str:
    from registry.records.config import locate

    if not (location := locate(address or registry_option())).is_remote:
        raise click.UsageError("Give the server's address, such as https://models.example.com.")
    return location.address


@click.command(cls=Command, short_help="Save a token for a server.")
@click.argument("address", required=False)
def login(address: str | None) -> None:
    """\b
      registry login https://models.example.com
      registry login https://models.example.com < token.txt

    Check a token and save it for this address only. The token is read from a prompt, or from stdin.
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


@click.command(cls=Command, short_help="Show the current registry, and your name and role.")
def whoami() -> None:
    """\b
      registry whoami

    Show which registry the commands use, and your name and role there.
    """
    from msgspec.structs import asdict

    caller = (registry := open_registry()).whoami()
    scope = f", for {', '.join(caller.patterns)}" if caller.patterns else ""
    text = f"{caller.name} ({caller.role}{scope}) at {registry.address}"
    emit(asdict(caller) | {"url": registry.address}, lambda _: [text])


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
