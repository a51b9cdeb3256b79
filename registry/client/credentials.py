"""The tokens that `registry login` saved, keyed by server address."""

import os
import tempfile
from pathlib import Path

import msgspec

from registry.records.config import config_folder
from registry.records.errors import BadInput


def path() -> Path:
    return config_folder() / "tokens.json"


def saved() -> dict[str, str]:
    try:
        return msgspec.json.decode(path().read_bytes(), type=dict[str, str])
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError):
        raise BadInput(f"{path()} is damaged. Delete it and run `registry login`.", "bad-setting") from None


def save(address: str, token: str | None) -> None:
    """Save the token for an address, or remove it if `token` is None."""
    tokens = {server: secret for server, secret in (saved() | {address: token}).items() if secret}
    path().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path().parent, delete=False) as temporary:  # only its owner can read it
        temporary.write(msgspec.json.format(msgspec.json.encode(tokens)))
    os.replace(temporary.name, path())
