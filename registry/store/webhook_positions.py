"""A copy of how far each webhook has got in the log, so that `recover` need not send its whole history again."""

import re

from registry.store.objects import Objects

_FOLDER = "webhooks/"


def save(objects: Objects, webhook_id: int, position: int) -> None:
    objects.put([(_key(webhook_id), [b"%d\n" % position])])


def remove(objects: Objects, webhook_id: int) -> None:
    objects.delete([_key(webhook_id)])


def read_all(objects: Objects) -> dict[int, int]:
    """The position of each webhook, by its id. A damaged copy counts as 0, which only repeats events."""
    positions = {}
    for key, _ in objects.list(_FOLDER):
        if match := re.fullmatch(rf"{_FOLDER}(\d{{12}})", key):
            stored = objects.get(key) or b""
            positions[int(match[1])] = int(stored) if re.fullmatch(rb"\d{1,12}\n", stored) else 0
    return positions


def _key(webhook_id: int) -> str:
    return f"{_FOLDER}{webhook_id:012}"
