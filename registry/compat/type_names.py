"""Names types as users know them."""

import re

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


def type_names(types: tuple[str, ...]) -> list[str]:
    """Returns the distinct types under the names that users know, such as `float32`."""
    named = (re.sub(r"tensor\((\w+)\)", lambda match: _NUMPY_NAMES.get(match[1], match[1]), text) for text in types)
    return [name for name in dict.fromkeys(named) if name]
