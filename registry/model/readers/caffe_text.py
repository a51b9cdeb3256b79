"""Parses a .prototxt without a schema, since every fork of Caffe adds its own layers and parameters."""

import re
from collections.abc import Iterator

from google.protobuf import text_encoding

from registry.model.part_limits import MAX_DEPTH
from registry.model.readers.description import Description
from registry.records.errors import BadModel
from registry.records.limits import ATTRIBUTES
from registry.records.text import storable

Scalar = str | int | float
_TOKEN = re.compile(r"""(?:\s|#[^\n]*+)*+("(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\w.+-]++|.|\Z)""")
_NUMBER = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)[fF]?", re.ASCII)
_CLOSING = {"{": "}", "<": ">"}


class Message(dict[str, list["Scalar | Message"]]):
    """The values of each field, in the file's order."""

    def messages(self, name: str) -> list["Message"]:
        return [value for value in self.get(name, ()) if isinstance(value, Message)]

    def scalars(self, name: str) -> list[Scalar]:
        return [value for value in self.get(name, ()) if not isinstance(value, Message)]

    def texts(self, name: str) -> list[str]:
        return [str(value) for value in self.scalars(name)]

    def text(self, name: str) -> str:
        return "".join(self.texts(name)[-1:])

    def flattened(self, prefix: str = "") -> Iterator[tuple[str, list[Scalar]]]:
        """Yields the values of each field by its path, such as `convolution_param.pad` or `param[1].lr_mult`."""
        for name in self:
            if scalars := self.scalars(name):
                yield prefix + name, scalars
            for index, message in enumerate(self.messages(name)):
                yield from message.flattened(f"{prefix}{name}[{index}]." if index else f"{prefix}{name}.")


def parse(description: Description) -> Message:
    return _Parser(description).message("", 0)


class _Parser:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.text = description.text()
        self.matches = _TOKEN.finditer(self.text)
        self.token, self.at = "", 0
        self._take()

    def message(self, closing: str, depth: int) -> Message:
        if depth > MAX_DEPTH:
            raise self._error("less nesting")
        message = Message()
        while not self._accept(closing):
            if not self.token.isidentifier():
                raise self._error("the name of a field")
            values = message.setdefault(self._take(), [])
            if not self._accept(":") and self.token not in ("{", "<", "["):
                raise self._error("':' or '{'")
            if self._accept("["):
                while not self._accept("]"):
                    values.append(self._value(depth))
                    self._accept(",")
            else:
                values.append(self._value(depth))
            if self.token in (",", ";"):
                self._take()
        return message

    def _value(self, depth: int) -> Scalar | Message:
        self.description.budget.spend(ATTRIBUTES, 1)
        if self.token in _CLOSING:
            return self.message(_CLOSING[self._take()], depth + 1)
        if self._at_string():
            parts = []
            while self._at_string():
                try:
                    parts.append(text_encoding.CUnescape(self.token[1:-1]))
                except ValueError:
                    raise self._error("a string with valid escapes") from None
                self._take()
            return b"".join(parts).decode(errors="replace")
        if match := _NUMBER.fullmatch(self.token):
            self._take()
            number = float(match[1])
            return int(number) if number.is_integer() and abs(number) < 1 << 53 else number  # 1.0 means 1
        if not self.token.lstrip("+-").isalnum() and not self.token.isidentifier():
            raise self._error("a value")
        return self._take()

    def _at_string(self) -> bool:
        return len(self.token) > 1 and self.token[0] in "\"'"

    def _accept(self, token: str) -> bool:
        if accepted := self.token == token:
            self._take()
        return accepted

    def _take(self) -> str:
        taken, match = self.token, next(self.matches, None)
        self.token, self.at = (match[1], match.start(1)) if match else ("", len(self.text))
        return taken

    def _error(self, expected: str) -> BadModel:
        if not self.token:
            return self.description.error("its text is truncated. Copy or download it again", "truncated")
        line = self.text.count("\n", 0, self.at) + 1
        return self.description.error(f"line {line} has '{storable(self.token, 40)}' and needs {expected}", "bad-text")
