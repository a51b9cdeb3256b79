"""Parses and formats sizes and counts with their suffixes, such as `1.5GiB` and `100M`."""

import re

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {f"{unit}b": factor for unit, factor in _UNITS.items() if unit}
_UNITS |= {"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}


def parse_quantity(text: str, bare_b: int = 1) -> float:
    """Parse `100M`, `2GB` or `1.5GiB`. `bare_b` is the value of `B`: 1 for bytes, a billion for parameters."""
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)", text.strip().lower())
    factor = (_UNITS | {"b": bare_b}).get(match[2]) if match else None
    if not match or not factor:
        raise ValueError(text)
    return float(match[1]) * factor


def _scaled(value: float, units: list[str]) -> str:
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{value:.3g}{units[step]}"


def size_text(size: float) -> str:
    return _scaled(size, [" B", " kB", " MB", " GB", " TB"])


def count_text(count: float) -> str:
    return _scaled(count, ["", "K", "M", "B", "T"])
