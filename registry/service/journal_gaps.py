"""Fills the gaps in a store's journal: from the database if it has the entries, and otherwise with placeholders."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from registry.index import log, log_queries, targets, tokens, versions, webhooks
from registry.index.database import in_groups
from registry.records.graph import Notice
from registry.records.log import Entry, now
from registry.records.refs import Ref
from registry.records.text import fold, plural
from registry.service.context import Context
from registry.store import journal

_ENTRIES_PER_BATCH = 500


def fill_gaps(context: Context, gaps: list[journal.Gap], log_head: int) -> int:
    """Return how many entries were rewritten from the database. `log_head` is the number of its last entry."""
    rewritten = 0
    for gap in gaps:
        journal.keep_damaged(context.objects, gap)
        for numbers in in_groups(range(gap.first, min(gap.last, log_head) + 1), _ENTRIES_PER_BATCH):
            context.heartbeat()
            with context.database.read() as connection:
                entries = [
                    _journal_entry(connection, entry)
                    for entry in log_queries.between(connection, numbers[0], numbers[-1])
                ]
            _append(context, entries)
            rewritten += len(entries)
        if lost := range(max(gap.first, log_head + 1), gap.last + 1):
            placeholder = Entry(
                seq=0, at=now(), actor=context.caller.name, action="repair", message="this change was lost"
            )
            _append(context, [replace(placeholder, seq=seq, lost=len(lost) if seq == lost[0] else 0) for seq in lost])
    return rewritten


def _append(context: Context, entries: list[Entry]) -> None:
    journal.append(context.objects, entries[-1].seq, [msgspec.json.encode(entry) for entry in entries])


def _journal_entry(connection: Connection, entry: Entry) -> Entry:
    """Add the fields that only the journal stores. If the tables lack the data, a later entry removed it anyway."""
    if entry.action == "token-create" and entry.token:
        return replace(entry, secret=tokens.secret_of(connection, entry.token))
    if entry.action == "webhook-add" and (hook := webhooks.with_id(connection, entry.seq)):
        return replace(entry, webhook=hook.definition)
    if entry.action == "target-add":
        added = {target.name: target for target in targets.added(connection)}
        return replace(entry, target=added.get(entry.target_name or ""))
    has_files = entry.created or (entry.action == "repair" and entry.digest)
    if has_files and entry.model and (row := versions.find(connection, Ref(entry.model, entry.version), trash=True)):
        return replace(entry, files=versions.manifest(connection, row).files)
    return entry


class Losses:
    """Follows a replay of the journal, to report what the lost entries may have changed."""

    def __init__(self) -> None:
        self._gaps: list[str] = []
        self._tokens: set[str] = set()
        self._aliases: set[tuple[str, str]] = set()
        """The aliases that were set before a gap, and that no entry has moved since."""
        self._versions: dict[tuple[str, int], None] = {}
        """The versions that an entry after a gap refers to."""
        self._last_time = ""

    def note(self, connection: Connection, entry: Entry) -> None:
        """Track an entry. Call this before the entry is applied."""
        if entry.lost:
            after = f", made after {self._last_time}" if self._last_time else ""
            self._gaps.append(f"{journal.Gap(entry.seq, entry.seq + entry.lost - 1, [])}{after}")
            self._tokens |= {token.name for token in tokens.list_tokens(connection)}
            self._aliases |= {(fold(alias.name), alias.alias) for alias in versions.listed_aliases(connection, None)}
        elif entry.action != "repair":
            self._last_time = f"{entry.at:%Y-%m-%d %H:%M} UTC"
        if entry.action == "token-revoke" and entry.token:
            self._tokens.discard(entry.token.name)
        if self._gaps and entry.model and entry.action != "repair":
            if entry.action in ("alias", "rollback") and entry.alias:
                self._aliases.discard((fold(entry.model), entry.alias))
            for number in filter(None, (entry.version, entry.previous)):
                self._versions[entry.model, number] = None

    def notices(self, connection: Connection) -> list[Notice]:
        return [Notice(code, message) for code, message in self._findings(connection)] if self._gaps else []

    def _findings(self, connection: Connection) -> Iterator[tuple[str, str]]:
        for gap in self._gaps:
            yield (
                "lost-entries",
                f"Lost: the journal's {gap}. What was pushed, labelled, yanked or deleted then is not known.",
            )
        for name, number in self._versions:
            past = log_queries.of_model(connection, name, number)
            if not any(entry.created or entry.action == "purge" for entry in past):
                named = {entry.alias for entry in past if entry.alias}
                unset = sorted(alias for alias in named if log_queries.trail(connection, name, alias)[-1] == number)
                yield (
                    "lost-version",
                    f"Lost: {name}:{number}." + (f" Not set now: {', '.join(unset)}." if unset else ""),
                )
        aliases = [
            f"{alias.name}:{alias.alias} (version {alias.version})"
            for alias in versions.listed_aliases(connection, None)
            if alias.version and (fold(alias.name), alias.alias) in self._aliases
        ]
        if aliases:
            yield "unsure-aliases", f"Check these aliases, which a lost change may have moved: {', '.join(aliases)}."
        if self._tokens:
            names = ", ".join(sorted(self._tokens))
            yield "revoked-tokens", f"Revoked, since a lost change may have revoked them: {names}. Make new ones."
        skipped = plural(log.lost_count(connection), "number")
        yield "skipped-numbers", f"A model's next version may skip {skipped}, which a lost push may have had."
