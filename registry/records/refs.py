"""Parses and validates model names, aliases, tags and references."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from registry.records import limits
from registry.records.errors import BadInput, NotFound, TooLarge
from registry.records.graph import File
from registry.records.text import first_few, fold, storable, to_nfc

LATEST = "latest"
_LARGEST_NUMBER = 2**31 - 1


class Ref(Struct, frozen=True):
    """A reference. With no number, alias or digest it means the latest version."""

    name: str
    number: int | None = None
    alias: str | None = None
    digest: str | None = None
    graph: str | None = None

    def __str__(self) -> str:
        if self.digest:
            return f"{self.name}@sha256:{self.digest}"
        return self.name if self.number is None and not self.alias else f"{self.name}:{self.alias or self.number}"


def parse_ref(text: str) -> Ref:
    rest, _, graph = text.partition("#")
    name, at, digest = rest.partition("@")
    if at:
        match = re.fullmatch("sha256:([0-9a-f]{12,64})", digest.lower())
        if not match:
            is_label = _is_word(digest) and not re.fullmatch("(?i)sha256|[0-9a-f]{12,}", digest)  # as in MLflow
            advice = f" Did you mean {storable(text.replace('@', ':', 1))}?" if is_label and ":" not in name else ""
            raise BadInput(
                f"'{storable(text)}': after @ write sha256: and 12 to 64 hex digits.{advice}", "bad-reference"
            )
        return Ref(model_name(name), digest=match[1], graph=graph or None)
    name, colon, label = rest.partition(":")
    name = model_name(name)
    if not colon or fold(label) == LATEST:
        return Ref(name, graph=graph or None)
    if label.isascii() and label.isdigit():
        if len(label) > 10 or int(label) > _LARGEST_NUMBER:
            raise BadInput(f"{storable(label, 40)} is too large to be a version number.", "bad-reference")
        return Ref(name, number=int(label), graph=graph or None)
    return Ref(name, alias=alias_name(label), graph=graph or None)


def is_whole_model(reference: str) -> bool:
    return not {":", "@"} & {*reference}


def is_path(text: str) -> bool:
    """True if a REF|FILE argument is a path: an existing file, or a folder written with a trailing slash."""
    if os.path.isfile(text) or (os.path.isdir(text) and (text.endswith(("/", os.sep)) or text in (".", ".."))):
        return True
    # These cannot be references, so "no such file" is the more useful error.
    return os.path.isabs(text) or text.startswith(("./", "../")) or ("#" not in text and text.lower().endswith(".onnx"))


def _is_name_char(char: str) -> bool:
    # Marks count as letters: Hindi and Thai cannot be written without them.
    return char.isalnum() or char in "._-" or unicodedata.category(char).startswith("M")


def _is_word(part: str) -> bool:
    return all(map(_is_name_char, part)) and any(map(str.isalnum, part))


def model_name(text: str) -> str:
    name = to_nfc(text)
    parts = name.split("/")
    if len(name) > limits.NAME_CHARS or len(parts) > 2 or not all(map(_is_word, parts)):
        raise BadInput(
            f"'{storable(text, 150)}' is not a model name. Use one or two parts (bert, nlp/bert) of letters, "
            f"digits and ._-, at most {limits.NAME_CHARS} characters.",
            "bad-name",
        )
    return name


def alias_name(text: str) -> str:
    alias = fold(text)
    if alias == LATEST:
        raise BadInput(
            "'latest' is built in: it always names the highest version that is not yanked. Pick another alias.",
            "bad-alias",
        )
    if len(alias) > limits.NAME_CHARS or not _is_word(alias) or alias.isdigit():
        raise BadInput(
            f"'{storable(text, 150)}' is not an alias. Use letters, digits and ._-, and not digits alone, "
            f"at most {limits.NAME_CHARS} characters.",
            "bad-alias",
        )
    return alias


def number_in_alias(alias: str) -> int | None:
    """Return N for an alias `vN`, which people read as version N."""
    return int(alias[1:]) if re.fullmatch("v[0-9]+", alias) else None


def check_alias_target(alias: str, name: str, number: int) -> None:
    """Refuse to set an alias `vN` on any version but N."""
    if (implied := number_in_alias(alias)) not in (None, number):
        raise BadInput(
            f"The alias {alias} reads as version {implied}, but would name {name}:{number}. "
            f"Pick another alias, such as release-{implied}.",
            "bad-alias",
        )


def number_meant(ref: Ref) -> Ref | None:
    """Return `m:2` for `m:v2`."""
    number = number_in_alias(ref.alias or "")
    return Ref(ref.name, number) if number and number <= _LARGEST_NUMBER else None


def slug(text: str) -> str:
    """Make a model name from a file name: `My Model (1)` becomes `my-model-1`."""
    kept = "".join(char if _is_name_char(char) else " " for char in to_nfc(text).lower())
    return re.sub(r"-* [ -]*", "-", kept).strip("-.")


def check_labels(tags: Mapping[str, str], metrics: Mapping[str, float]) -> None:
    for key in (*tags, *metrics):
        if not key.strip() or not key.isprintable() or re.search("[=<>]", key):
            raise BadInput(f"'{storable(key, 80)}' cannot be a key: it must be text without =, < or >.", "bad-key")
        _check_size(f"The key '{storable(key, 40)}'", key, limits.KEY_BYTES)
    for key, value in tags.items():
        if storable(value, len(value)) != value:
            raise BadInput(f"The tag {key} holds a NUL or bytes that are not text.", "bad-tag")
        _check_size(f"The tag {key}", value, limits.TAG_VALUE_BYTES)
    for key, number in metrics.items():
        if not math.isfinite(number):
            raise BadInput(f"The metric {key} is {number}; it must be a finite number.", "bad-metric")


def _check_size(what: str, text: str, limit: int) -> None:
    if max(len(text.encode()), len(fold(text).encode())) > limit:
        raise TooLarge(f"{what} is longer than {limit:,} bytes. Attach long text as a file.")


def pick_graph(ref: Ref, files: Iterable[File]) -> str:
    """Return the path of the graph named after `#`. The file name alone is enough if it is unique."""
    paths = [file.path for file in files if file.role == "graph"]
    return _pick(ref, "graph", paths, paths)


def pick_file(ref: Ref, files: Sequence[File]) -> str:
    """Like `pick_graph`, for a file of any role. Among files of one name in several folders, a graph wins."""
    graphs = [file.path for file in files if file.role == "graph"]
    return _pick(ref, "file", graphs + [file.path for file in files if file.role != "graph"], graphs)


def _pick(ref: Ref, noun: str, paths: list[str], preferred: list[str]) -> str:
    by_name = [path for path in paths if path.endswith(f"/{ref.graph}")]
    matching = [path for path in paths if path == ref.graph] or [path for path in by_name if path in preferred]
    if len(matching := matching or by_name) != 1:
        raise NotFound(
            f"{ref} has no single {noun} {storable(ref.graph or '')}. It has {first_few(matching or paths, 8)}.",
            "no-such-graph",
        )
    return matching[0]


def main_graphs(files: Iterable[File]) -> list[str]:
    """Return the paths of the graphs that stand for a version: its .onnx files or, if it has none, all its graphs."""
    paths = [file.path for file in files if file.role == "graph"]
    return [path for path in paths if path.lower().endswith(".onnx")] or paths


def sole_graph(ref: Ref, files: Sequence[File], advice: str = "Name one after #.") -> str:
    """Return the path of the graph named after `#`, or of the version's only main graph."""
    if ref.graph:
        return pick_graph(ref, files)
    if len(main := main_graphs(files)) > 1:
        paths = [file.path for file in files if file.role == "graph"]
        raise NotFound(f"{ref} has several graphs: {first_few(paths, 8)}. {advice}", "no-such-graph")
    return main[0]
