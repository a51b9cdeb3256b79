"""Parses protobuf's text format without a schema. Keeps each value's position, so that it can be edited in place."""

import codecs
import re
from dataclasses import dataclass, field

_TOKEN = re.compile(rb"""\s+|#[^\n]*|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|.)""")
_WORD = re.compile(rb"[\w.+-]+")
_CLOSERS = {b"{": b"}", b"<": b">"}
_MAX_DEPTH = 50


@dataclass
class Scalar:
    text: str
    start: int
    end: int
    in_list: bool


@dataclass
class Message:
    fields: dict[str, list["Message | Scalar"]] = field(default_factory=dict)

    def messages(self, *path: str) -> list["Message"]:
        values = self.fields.get(path[0], [])
        messages = [value for value in values if isinstance(value, Message)]
        if len(messages) < len(values):
            raise ValueError(f"{path[0]} needs braces")
        return [inner for message in messages for inner in message.messages(*path[1:])] if path[1:] else messages

    def scalars(self, name: str) -> list[Scalar]:
        return [value for value in self.fields.get(name, []) if isinstance(value, Scalar)]

    def text(self, name: str) -> str:
        return next((scalar.text for scalar in self.scalars(name)), "")

    def numbers(self, name: str) -> list[int]:
        try:
            return [int(scalar.text, 0) for scalar in self.scalars(name)]
        except ValueError:
            raise ValueError(f"{name} needs a whole number") from None


def parse(text: bytes) -> Message:
    """Raises ValueError if the text is malformed."""
    return _Parser(text).message(b"", 0)


class _Parser:
    def __init__(self, text: bytes) -> None:
        self._text = text
        self._tokens = [match for match in _TOKEN.finditer(text) if match[1]][::-1]

    def message(self, closer: bytes, depth: int) -> Message:
        message = Message()
        while self._peek() != closer:
            if depth > _MAX_DEPTH or not _WORD.fullmatch(self._peek()):
                raise self._syntax_error()
            values = message.fields.setdefault(self._tokens.pop()[0].decode(), [])
            self._take(b":")
            if self._take(b"["):
                while not self._take(b"]"):
                    values.append(self._value(depth, in_list=True))
                    self._take(b",")
            else:
                values.append(self._value(depth, in_list=False))
            self._take(b",", b";")
        self._take(closer)
        return message

    def _value(self, depth: int, *, in_list: bool) -> Message | Scalar:
        if closer := _CLOSERS.get(self._peek()):
            self._tokens.pop()
            return self.message(closer, depth + 1)
        if _WORD.fullmatch(self._peek()):
            word = self._tokens.pop()
            return Scalar(word[0].decode(), *word.span(), in_list)
        strings = []
        while self._peek()[:1] in (b'"', b"'") and self._peek()[1:]:  # adjacent strings are joined
            strings.append(self._tokens.pop())
        if not strings:
            raise self._syntax_error()
        joined = b"".join(codecs.decode(string[0][1:-1], "unicode_escape").encode("latin-1") for string in strings)
        return Scalar(joined.decode(errors="backslashreplace"), strings[0].start(), strings[-1].end(), in_list)

    def _peek(self) -> bytes:
        return self._tokens[-1][0] if self._tokens else b""

    def _take(self, *tokens: bytes) -> bool:
        return bool(self._tokens and self._peek() in tokens and self._tokens.pop())

    def _syntax_error(self) -> ValueError:
        if not self._tokens:
            return ValueError("it ends too soon")
        line = self._text.count(b"\n", 0, self._tokens[-1].start()) + 1
        return ValueError(f"line {line} is not in protobuf's text form")
