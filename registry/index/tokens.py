"""The tokens that are in force. Only the SHA-256 of a secret is kept."""

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from registry.index.schema import tokens
from registry.records.text import fold
from registry.records.tokens import Token


def change(connection: Connection, token: Token, secret: str) -> None:
    """Add or replace the token. If `secret` is empty, revoke it."""
    connection.execute(delete(tokens).where(tokens.c.name_folded == fold(token.name)))
    if secret:
        row = {field: getattr(token, field) for field in Token.__struct_fields__}
        connection.execute(insert(tokens), row | {"name_folded": fold(token.name), "secret": secret})


def revoke_all(connection: Connection) -> None:
    connection.execute(delete(tokens))


def secret_of(connection: Connection, token: Token) -> str:
    """The SHA-256 of the token's secret, or "" if the token has been revoked or replaced."""
    same = tokens.c.name_folded == fold(token.name), tokens.c.created_at == token.created_at
    return connection.scalar(select(tokens.c.secret).where(*same)) or ""


def list_tokens(connection: Connection, *conditions: ColumnElement[bool]) -> list[Token]:
    query = select(*(tokens.c[field] for field in Token.__struct_fields__)).where(*conditions)
    return [Token(**row) for row in connection.execute(query.order_by(tokens.c.name_folded)).mappings()]


def named(connection: Connection, name: str) -> Token | None:
    return next(iter(list_tokens(connection, tokens.c.name_folded == fold(name))), None)


def with_secret(connection: Connection, secret: str) -> Token | None:
    return next(iter(list_tokens(connection, tokens.c.secret == secret)), None)
