"""Creates, authenticates and revokes tokens."""

import hashlib
import re
import secrets
from datetime import timedelta

from msgspec.structs import asdict

from registry.index import tokens
from registry.protocol.requests import CreateToken, ListTokens, RevokeToken, WhoAmI
from registry.records.errors import BadInput, Conflict, NotFound, Unauthorized
from registry.records.log import now
from registry.records.refs import model_name
from registry.records.text import storable
from registry.records.tokens import ROLES, Caller, NewToken, Token, Tokens
from registry.service.context import Context

_PREFIX = "onnxreg_"  # lets secret scanners recognise a token
_BROWSER_PREFIX = f"{_PREFIX}browser_"


def _hashed(secret: str) -> str:
    # A secret has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def authenticate(context: Context, secret: str) -> Caller:
    context.consistency.check_read()
    with context.database.read() as connection:
        token = tokens.with_secret(connection, _hashed(secret))
    if not token:
        raise Unauthorized("The token is unknown or has been revoked. Ask an admin for one.")
    if token.expires_at and token.expires_at <= now():
        raise Unauthorized(
            f"The token {token.name} expired on {token.expires_at:%Y-%m-%d} UTC. Ask an admin for a new one."
        )
    return Caller(token.name, token.role, token.patterns)


def who_am_i(context: Context, _: WhoAmI) -> Caller:
    return context.caller


def create(context: Context, request: CreateToken) -> NewToken:
    return _create(context, request, _PREFIX)


def _create(context: Context, request: CreateToken, prefix: str) -> NewToken:
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", request.name):
        raise BadInput(f"'{storable(request.name, 80)}' cannot name a token. Use letters, digits and ._-@.", "bad-name")
    if request.role not in ROLES:
        raise BadInput(f"A role is one of {', '.join(ROLES)}.")
    if request.patterns and request.role != "write":
        raise BadInput("Name patterns limit what a write token may change. Any token reads the whole registry.")
    for pattern in request.patterns:
        model_name(pattern.replace("*", "x"))
    if request.expires_at and not now().timestamp() < request.expires_at.timestamp() < 2**37:
        raise BadInput("A token must expire in the future.")
    token = Token(request.name, request.role, request.patterns, created_at=now(), expires_at=request.expires_at)
    secret = prefix + secrets.token_hex(32)
    with context.transaction() as transaction:
        if tokens.named(transaction.connection, token.name):
            raise Conflict(f"There is already a token named {token.name}. Revoke it first.", "token-exists")
        transaction.record("token-create", token=token, secret=_hashed(secret))
    return NewToken(**asdict(token), token=secret)


def list_tokens(context: Context, _: ListTokens) -> Tokens:
    with context.database.read() as connection:
        return Tokens(tokens.list_tokens(connection))


def revoke(context: Context, request: RevokeToken) -> Token:
    with context.transaction() as transaction:
        if not (token := tokens.named(transaction.connection, storable(request.name))):
            raise NotFound(f"There is no token named {storable(request.name, 80)}.", "no-such-token")
        transaction.record("token-revoke", token=token)
    return token


def for_browser(context: Context) -> str:
    """Create a one-day admin token for whoever started the server, and revoke the expired ones."""
    for token in list_tokens(context, ListTokens()).tokens:
        if re.fullmatch("browser-[0-9a-f]{6}", token.name) and token.expires_at and token.expires_at < now():
            revoke(context, RevokeToken(token.name))
    request = CreateToken(f"browser-{secrets.token_hex(3)}", "admin", [], now() + timedelta(days=1))
    return _create(context, request, _BROWSER_PREFIX).token


def is_for_browser(secret: str) -> bool:
    """True if `for_browser` made this valid secret. The token's name cannot tell, since an admin may pick any."""
    return secret.startswith(_BROWSER_PREFIX)
