"""Groups the items of an old and a new list by a key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = Callable[[_Item], Hashable]


def groups(
    olds: Sequence[_Item], news: Sequence[_Item], old_key: _Key[_Item], new_key: _Key[_Item] | None = None
) -> Iterator[tuple[list[_Item], list[_Item]]]:
    """Yields the old and the new items of each key that both lists have. Items whose key is None are left out."""
    by_key: dict[Hashable, tuple[list[_Item], list[_Item]]] = defaultdict(lambda: ([], []))
    for position, (items, key) in enumerate(((olds, old_key), (news, new_key or old_key))):
        for item in items:
            by_key[key(item)][position].append(item)
    return (group for key, group in by_key.items() if key is not None and all(group))
