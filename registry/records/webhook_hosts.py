"""Parses a webhook's URL, and matches it against the hosts that the operator has listed.

The grammar is narrow on purpose, and a call uses the parts parsed here, so no second parser can read another host.
"""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

from registry.records.errors import BadInput

_URL_CHARS = 2000
_HOST = re.compile(r"(?:((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)|\[([0-9a-fA-F:.]+)])(?::(\d{1,5}))?", re.ASCII)
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.ASCII | re.IGNORECASE)


class Host(NamedTuple):
    name: str
    port: int | None

    def __str__(self) -> str:
        return (f"[{self.name}]" if ":" in self.name else self.name) + (f":{self.port}" if self.port else "")


class Address(NamedTuple):
    tls: bool
    host: Host
    path: str


def parse_listed_host(text: str) -> Host:
    if not (host := _parse_host(text)):
        raise BadInput(
            "A webhook host is HOST or HOST:PORT, such as deploy.example.com or [::1]:9000, with no scheme, path or "
            "wildcard.",
            "bad-setting",
        )
    return host


def parse_url(url: str) -> Address:
    """No error repeats the URL, which may hold a secret."""
    if len(url) > _URL_CHARS:
        raise BadInput(f"A webhook's URL may have at most {_URL_CHARS:,} characters.", "bad-address")
    if not (re.fullmatch("[!-~]+", url) and (match := _URL.fullmatch(url))):
        raise BadInput(
            "A webhook's URL looks like https://host/path. Percent-encode spaces, # and anything outside ASCII.",
            "bad-address",
        )
    if "@" in match[2]:
        raise BadInput(
            "A webhook's URL cannot have a user name or a password. Have the receiver check the signature instead.",
            "bad-address",
        )
    if not (host := _parse_host(match[2])):
        raise BadInput("The host or the port in the webhook's URL is not valid.", "bad-address")
    tls = match[1].lower() == "https"
    return Address(tls, Host(host.name, host.port or (443 if tls else 80)), "/" + match[3].removeprefix("/"))


def listed_address(url: str, listed: Iterable[str]) -> Address | None:
    """The address to call, or None if its host is not listed. A host that is listed without a port has all ports."""
    address = parse_url(url)
    for host in map(parse_listed_host, listed):
        if host.name.rstrip(".") == address.host.name.rstrip(".") and host.port in (None, address.host.port):
            # The operator's spelling is called: with a search domain, a final dot changes what a name resolves to.
            return address._replace(host=Host(host.name, address.host.port))
    return None


def _parse_host(text: str) -> Host | None:
    if not (match := _HOST.fullmatch(text)) or (match[3] and not 0 < int(match[3]) < 65536):
        return None
    try:
        name = match[1].lower() if match[1] else str(ipaddress.IPv6Address(match[2]))
    except ValueError:
        return None
    return Host(name, int(match[3]) if match[3] else None)
