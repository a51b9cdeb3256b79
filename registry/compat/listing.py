"""Reads a vendor's list of ops into a target. docs/runtimes.md has the format."""

import re
from pathlib import Path

from onnx import defs

from registry.compat import shipped
from registry.model.traversal import domain_name
from registry.records.errors import BadInput
from registry.records.facts import DEFAULT_DOMAIN, op_label
from registry.records.targets import Definition, Target
from registry.records.text import plural, storable, suggestion

_RANGE = re.compile(r"(\d{1,4})?(?:(\.\.|-|–|\+)(\d{1,4})?)?")  # noqa: RUF001
_LARGEST = 1 << 20


def read_listing(name: str, path: Path) -> Target:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.", "bad-target") from None
    if len(text) > _LARGEST:
        raise BadInput(f"{path} is too long to be a list of ops.", "bad-target")
    known = [*shipped.known_ops(), *(op_label(domain_name(one.domain), one.name) for one in defs.get_all_schemas())]
    target, spelt = Target(name, "ops listed", "", None, {}, {}), {op.casefold(): op for op in known}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            _read_line(target, spelt, re.findall(r'[^\s,;"]+', line.partition("#")[0]))
        except ValueError as error:
            raise BadInput(f"{path}, line {number}: {storable(str(error))}", "bad-target") from None
    if not target.ops:
        raise BadInput(f"{path} lists no op. Write one on each line, such as `Conv` or `Resize 11..17`.", "bad-target")
    target.about = f"{plural(len(target.ops), 'op')} listed in {storable(path.name)}"
    return target


def _read_line(target: Target, spelt: dict[str, str], words: list[str]) -> None:
    match [word.casefold() for word in words[:1]] + words[1:]:
        case []:
            pass
        case ["ir", versions]:
            target.ir = _range(versions, alone_is_last=True)[1]
        case ["opset", *domain, versions] if len(domain) < 2:
            first, last = _range(versions, alone_is_last=True)
            target.opsets[storable(domain[0]) if domain else DEFAULT_DOMAIN] = first, last or 9999
        case [op, *ranges]:
            op = op.removeprefix(f"{DEFAULT_DOMAIN}.") if op.count(".") == 2 else op
            if op not in spelt and "." not in op:
                raise ValueError(
                    f"'{words[0]}' is not an ONNX op.{suggestion(op, spelt.values())} A custom op needs its domain."
                )
            listed = target.ops.setdefault(spelt.get(op, storable(words[0])), [])
            listed += [Definition(*_range(versions, alone_is_last=False), ()) for versions in ranges or ["1.."]]


def _range(text: str, *, alone_is_last: bool) -> tuple[int, int | None]:
    found = _RANGE.fullmatch(text)
    if not found or not (found[1] or found[3]) or (found[1] and found[3] and int(found[1]) > int(found[3])):
        raise ValueError(f"'{text}' is not a range such as 11..17 or 13+. Write one op on each line.")
    if not found[2]:
        return (1, int(found[1])) if alone_is_last else (int(found[1]), None)
    return int(found[1] or 1), int(found[3]) if found[3] else None
