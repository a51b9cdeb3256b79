"""Reads a vendor's list of ops into a target. docs/runtimes.md has the format."""

import re
from pathlib import Path

from onnx import defs

from registry.compat.targets import builtin
from registry.model.node_table import domain_name
from registry.records.errors import BadInput
from registry.records.graph import DEFAULT_DOMAIN, op_label
from registry.records.targets import Definition, Target
from registry.records.text import plural, storable, suggestion

_RANGE = re.compile(r"(\d{1,4})?(?:(\.\.|-|–|\+)(\d{1,4})?)?")  # noqa: RUF001
_DOTTED = re.compile(r"([\w-]+\.)+[^\W\d]\w*")
_DOMAINS = (DEFAULT_DOMAIN, "ai.onnx.ml", "com.microsoft")
_MAX_CHARS = 1 << 20


def read_op_list(name: str, path: Path) -> Target:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARS + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.", "bad-target") from None
    if len(text) > _MAX_CHARS:
        raise BadInput(f"{path} is too long to be a list of ops.", "bad-target")
    known = [
        *builtin.known_ops(),
        *(op_label(domain_name(schema.domain), schema.name) for schema in defs.get_all_schemas()),
    ]
    target, spellings = Target(name, "ops listed", "", None, {}, {}), {op.casefold(): op for op in known}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            _read_line(target, spellings, re.findall(r'[^\s,;"]+', line.partition("#")[0]))
        except ValueError as error:
            raise BadInput(f"{path}, line {number}: {storable(str(error))}", "bad-target") from None
    if not target.ops:
        raise BadInput(f"{path} lists no op. Write one on each line, such as `Conv` or `Resize 11..17`.", "bad-target")
    target.about = f"{plural(len(target.ops), 'op')} listed in {storable(path.name)}"
    return target


def _read_line(target: Target, spellings: dict[str, str], words: list[str]) -> None:
    match [word.casefold() for word in words[:1]] + words[1:]:
        case []:
            pass
        case ["ir", versions]:
            if target.ir is not None:
                raise ValueError("the IR version is given twice. Keep the newest.")
            target.ir = _range(versions, alone_is_last=True)[1]
        case ["opset", *domain, versions] if len(domain) < 2:
            first, last = _range(versions, alone_is_last=True)
            name = storable(domain[0]) if domain else DEFAULT_DOMAIN
            name = name.lower() if name.lower() in _DOMAINS else name
            if not _DOTTED.fullmatch(name):
                raise ValueError(f"'{name}' is not a domain. Write `opset 11..17` or `opset com.microsoft 1`.")
            if name in target.opsets:
                raise ValueError(f"the opsets of {name} are given twice. Write one range, such as 11..17.")
            target.opsets[name] = first, last or 9999
        case [op, *ranges]:
            op = re.sub(r"^(ai\.)?onnx\.(?=\w+$)", "", op)
            if op not in spellings and not _DOTTED.fullmatch(op):
                raise ValueError(
                    f"'{words[0]}' is not an ONNX op.{suggestion(op, spellings.values())} A custom op needs its domain."
                )
            definitions = [Definition(*_range(versions, alone_is_last=False), ()) for versions in ranges or ["1.."]]
            if any(
                definition.until is None for definition in definitions[:-1]
            ):  # two columns of a table, or two versions of the op
                raise ValueError(f"'{' '.join(ranges)}' is ambiguous. Write a range, such as 11..17 or 11+.")
            target.ops.setdefault(spellings.get(op, storable(words[0])), []).extend(definitions)


def _range(text: str, *, alone_is_last: bool) -> tuple[int, int | None]:
    match = _RANGE.fullmatch(text)
    if not match or not (match[1] or match[3]) or (match[1] and match[3] and int(match[1]) > int(match[3])):
        raise ValueError(f"'{text}' is not a range such as 11..17 or 13+. Write one op on each line.")
    if not match[2]:
        return (1, int(match[1])) if alone_is_last else (int(match[1]), None)
    return int(match[1] or 1), int(match[3]) if match[3] else None
