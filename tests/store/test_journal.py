import msgspec
import pytest

from registry import Conflict, Damaged
from registry.records.log import Entry, now
from registry.store import journal, layout
from registry.store.folder import Folder


@pytest.fixture
def objects(tmp_path):
    return Folder(str(tmp_path))


def append(objects, first, last):
    entries = [Entry(seq=seq, at=now(), actor="me", action="tag", message="a\nb") for seq in range(first, last + 1)]
    journal.append(objects, last, [msgspec.json.encode(entry) for entry in entries])


def numbers(objects, after=0):
    return [entry.seq for entry in journal.entries(objects, after)]


def test_new_store_has_no_marker_and_no_entries(objects):
    assert (journal.read_marker(objects), journal.head(objects), numbers(objects)) == (None, 0, [])


def test_overlapping_batches_give_each_entry_once(objects):
    for first, last in [(1, 2), (1, 4), (3, 3), (5, 5)]:
        append(objects, first, last)
    assert (numbers(objects), numbers(objects, 3), journal.head(objects)) == ([1, 2, 3, 4, 5], [4, 5], 5)


def test_entries_run_on_from_one_folder_to_the_next(objects):
    for first, last in [(1, 999), (1000, 1000), (1001, 2001)]:
        append(objects, first, last)
    assert numbers(objects, 998) == list(range(999, 2002))
    assert [journal.head(objects, known) for known in (0, 999, 1000, 2001)] == [2001] * 4


def test_half_written_batch_is_not_part_of_the_journal(objects):
    append(objects, 1, 1)
    objects.put([(f"{layout.journal_key(2)}.0a0a0a0a{layout.PARTIAL}", [b"half"])])
    assert (journal.head(objects), numbers(objects)) == (1, [1])


def test_missing_batch_is_noticed(objects):
    append(objects, 1, 1)
    append(objects, 3, 3)
    with pytest.raises(Damaged, match="lacks entry 2"):
        numbers(objects)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:30] + b"\xff" + data[31:]]
)
def test_damaged_batch_is_noticed(objects, damage):
    append(objects, 1, 2)
    key = layout.journal_key(2)
    objects.put([(key, [damage(objects.get(key))])])
    with pytest.raises(Damaged, match=key):
        numbers(objects)


def test_marker_keeps_the_identity(objects):
    journal.write_marker(objects, "abc")
    assert journal.read_marker(objects) == journal.Marker(1, "abc")


@pytest.mark.parametrize(("marker", "kind"), [(b"{", Damaged), (b'{"format": 99, "identity": "abc"}', Conflict)])
def test_damaged_or_newer_marker_is_refused(objects, marker, kind):
    objects.put([(layout.MARKER, [marker])])
    with pytest.raises(kind):
        journal.read_marker(objects)
