"""Tokens, roles, and the permission checks on a caller."""

from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal, get_args

from msgspec import Struct

from registry.records.errors import Forbidden
from registry.records.text import fold

TokenRole = Literal["read", "write", "admin"]
ROLES: tuple[TokenRole, ...] = get_args(TokenRole)


class Caller(Struct):
    name: str
    role: TokenRole
    patterns: list[str] = []
    """If not empty, the caller may change only the models whose names match one of these."""

    def has(self, role: TokenRole) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def may_write(self, model: str) -> bool:
        patterns = self.patterns or ["*"]
        return self.has("write") and any(fnmatchcase(fold(model), fold(pattern)) for pattern in patterns)

    def require(self, role: TokenRole) -> None:
        if not self.has(role):
            raise Forbidden(f"This needs a token with the role {role}, and {self.name} has {self.role}.")

    def require_write(self, model: str) -> None:
        self.require("write")
        if not self.may_write(model):
            raise Forbidden(f"The token {self.name} may change only {', '.join(self.patterns)}, and not {model}.")


class Token(Caller, kw_only=True):
    created_at: datetime
    expires_at: datetime | None = None


class NewToken(Token, kw_only=True):
    token: str


class Tokens(Struct):
    tokens: list[Token]
