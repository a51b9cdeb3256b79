"""Reads protobuf's text form with no schema, and says where each value lies, so that one can be changed in place."""

import codecs
import re
from dataclasses import dataclass, field

_TOKEN = re.compile(rb"""\s+|#[^\n]*|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|.)""")
_WORD = re.compile(rb"[\w.+-]+")
_CLOSERS = {b"{": b"}", b"<": b">"}
_DEEPEST = 50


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
        found = self.fields.get(path[0], [])
        messages = [one for one in found if isinstance(one, Message)]
        if len(messages) < len(found):
            raise ValueError(f"{path[0]} needs braces")
        return [inner for one in messages for inner in one.messages(*path[1:])] if path[1:] else messages

    def scalars(self, name: str) -> list[Scalar]:
        return [one for one in self.fields.get(name, []) if isinstance(one, Scalar)]

    def text(self, name: str) -> str:
        return next((one.text for one in self.scalars(name)), "")

    def numbers(self, name: str) -> list[int]:
        try:
            return [int(one.text, 0) for one in self.scalars(name)]
        except ValueError:
            raise ValueError(f"{name} needs a whole number") from None


def parse(text: bytes) -> Message:
    """Raises ValueError."""
    return _Parser(text).message(b"", 0)


class _Parser:
    def __init__(self, text: bytes) -> None:
        self._text = text
        self._tokens = [found for found in _TOKEN.finditer(text) if found[1]][::-1]

    def message(self, closer: bytes, depth: int) -> Message:
        message = Message()
        while self._next() != closer:
            if depth > _DEEPEST or not _WORD.fullmatch(self._next()):
                raise self._fault()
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
        if closer := _CLOSERS.get(self._next()):
            self._tokens.pop()
            return self.message(closer, depth + 1)
        if _WORD.fullmatch(self._next()):
            word = self._tokens.pop()
            return Scalar(word[0].decode(), *word.span(), in_list)
        strings = []
        while self._next()[:1] in (b'"', b"'") and self._next()[1:]:  # neighbours are one string
            strings.append(self._tokens.pop())
        if not strings:
            raise self._fault()
        joined = b"".join(codecs.decode(one[0][1:-1], "unicode_escape").encode("latin-1") for one in strings)
        return Scalar(joined.decode(errors="backslashreplace"), strings[0].start(), strings[-1].end(), in_list)

    def _next(self) -> bytes:
        return self._tokens[-1][0] if self._tokens else b""

    def _take(self, *wanted: bytes) -> bool:
        return bool(self._tokens and self._next() in wanted and self._tokens.pop())

    def _fault(self) -> ValueError:
        if not self._tokens:
            return ValueError("it ends too soon")
        line = self._text.count(b"\n", 0, self._tokens[-1].start()) + 1
        return ValueError(f"line {line} is not in protobuf's text form")
