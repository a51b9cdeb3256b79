"""Checks the URI of an MLflow registry, and keeps its credentials out of all text."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from registry.records.errors import BadInput, NotFound

_URL = re.compile(r"([a-zA-Z][\w+.-]+)://(\S*[^\s.,:;'\")])")


@dataclass(frozen=True)
class Address:
    kind: Literal["server", "database", "folder"]
    shown: str
    uri: str = field(repr=False)
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def scrub(self, text: str) -> str:
        """Removes credentials from a message of MLflow's, or of a database driver's."""
        text = without_credentials(text)
        secret = self.password or (self.user if self.kind == "server" else "")  # a lone user name may be a token
        return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text) if secret else text


def without_credentials(text: str) -> str:
    """Removes the user, the password and the query from every URL in the text."""
    return _URL.sub(lambda url: _public(url[1], url[2]), text)


def _public(scheme: str, rest: str) -> str:
    login, _, place = rest.rpartition("@")
    # With a ? before the last @, either side may be a password.
    return f"{scheme}://{'…' if '?' in login else place.partition('?')[0]}"


def parse_address(text: str) -> Address:
    """Refuses a path that does not exist, since MLflow's client would create a registry there."""
    if text.startswith("file:"):
        return _on_disk(url2pathname(urlsplit(text).path))
    if text.startswith("sqlite:///"):
        return _on_disk(text.removeprefix("sqlite:///").partition("?")[0])
    scheme, separator, rest = text.partition("://")
    if not separator and (Path(text).exists() or "@" not in text):
        return _on_disk(text)
    dialect = scheme.partition("+")[0]
    if not separator or dialect not in ("http", "https", "postgresql", "mysql"):
        raise BadInput(
            "An MLflow URI is a folder, or starts with http://, https://, sqlite:///, postgresql:// or mysql://.",
            "bad-uri",
        )
    login, _, place = re.split("[/?#]", rest)[0].rpartition("@")
    if rest.count("@") > bool(login):
        raise BadInput(
            "In the URI's user name and password, write @ as %40, / as %2F, ? as %3F and # as %23.", "bad-uri"
        )
    user, _, password = login.partition(":")
    if not place:
        raise BadInput("The URI names no host.", "bad-uri")
    shown = _public(scheme, rest).rstrip("/")
    if dialect in ("http", "https"):
        return Address("server", shown, shown, unquote(user), unquote(password))
    driver = "postgresql+psycopg" if scheme == "postgresql" else scheme
    return Address("database", shown, f"{driver}://{rest}", unquote(user), unquote(password))


def _on_disk(text: str) -> Address:
    path = Path(text).expanduser().absolute()
    if path.is_file():
        return Address("database", str(path), f"sqlite:///{path}")
    if not path.exists():
        raise NotFound(
            f"{path} does not exist. A server's address starts with http:// or https://.", "no-such-registry"
        )
    if not (path / "models").is_dir() or not any(path.glob("*/meta.yaml")):
        raise NotFound(
            f"{path} is not an MLflow registry. Name the mlruns folder, or the database if MLflow uses one.",
            "no-such-registry",
        )
    return Address("folder", str(path), path.as_uri())
