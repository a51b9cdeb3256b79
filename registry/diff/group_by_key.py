"""Lines up two lists by a key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = Callable[[_Item], Hashable]


def groups(
    olds: Sequence[_Item], news: Sequence[_Item], old_key: _Key[_Item], new_key: _Key[_Item] | None = None
) -> Iterator[tuple[list[_Item], list[_Item]]]:
    """Those of each side that share a key other than None."""
    found: dict[Hashable, tuple[list[_Item], list[_Item]]] = defaultdict(lambda: ([], []))
    for side, (items, key) in enumerate(((olds, old_key), (news, new_key or old_key))):
        for item in items:
            found[key(item)][side].append(item)
    return (group for key, group in found.items() if key is not None and all(group))
