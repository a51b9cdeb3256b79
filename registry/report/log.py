"""Formats log entries and provenance as text."""

from collections.abc import Callable

from registry.records.log import Entry
from registry.records.text import clipped, metric_text
from registry.records.units import size_text
from registry.report.recorded_runs import verdicts_text
from registry.report.run import setup_text

_Shorten = Callable[[str], str]


def entry_text(entry: Entry, *, whole: bool = False) -> str:
    """Says what happened. A long message or tag ends in an ellipsis, unless `whole` is set."""
    shorten: _Shorten = str.strip if whole else clipped
    reason = f"; {shorten(entry.message)}" if entry.message.strip() else ""
    version, token = f"version {entry.version}", entry.token
    match entry.action:
        case "push":
            headline = f"pushed {version}" + ("" if entry.created else " again")
            commit = str(entry.provenance.get("commit", ""))[:8]
            notes = [
                f"commit {commit}" if commit else "",
                *(f"accepted {gate}" for gate in entry.accepted),
                *_tags_and_metrics(entry, shorten),
                shorten(entry.message),
            ]
            return "; ".join([headline, *filter(None, notes)])
        case "alias" if entry.version is None:
            return f"removed {entry.alias}, which was {entry.previous}"
        case "alias" | "rollback":
            verb = "set" if entry.action == "alias" else "rolled back"
            return f"{verb} {entry.alias}: {entry.previous or 'none'} → {entry.version}{reason}"
        case "yank":
            return f"yanked {version}{reason}"
        case "unyank":
            return f"undid the yank of {version}{reason}"
        case "protect" | "unprotect":
            return f"{entry.action}ed {entry.alias}"
        case "tag":
            return f"labelled {version}: {', '.join(_tags_and_metrics(entry, shorten))}"
        case "describe":
            return ", ".join(_about_text(field, shorten(text)) for field, text in entry.about.items())
        case "run":
            assert entry.run
            return f"recorded a run of {version}: {verdicts_text(entry.run)} ({setup_text(entry.run)})"
        case "delete":
            return f"moved {version} to the trash"
        case "restore":
            return f"restored {version}"
        case "purge":
            return f"removed {version} for good"
        case "gc":
            return f"freed {size_text(entry.freed_bytes)}"
        case "repair" if entry.version and not entry.digest:
            return f"skipped the numbers up to {entry.version}, which a lost push may have had"
        case "repair" if entry.version:
            return f"brought back the files of {version}"
        case "repair":
            return entry.message or "repaired damaged chunks"
        case "target-add" | "target-remove":
            return f"{'added' if entry.action == 'target-add' else 'removed'} the target {entry.target_name}"
        case "webhook-add" | "webhook-remove":
            return f"{'added' if entry.action == 'webhook-add' else 'removed'} the webhook {entry.webhook_name}"
        case "token-create" | "token-revoke":
            assert token
            return f"{'made' if entry.action == 'token-create' else 'revoked'} the {token.role} token {token.name}"


def _about_text(field: str, text: str) -> str:
    if not text:
        return f"cleared the {field}"
    return "wrote the card" if field == "card" else f"set the {field}: {text}"


def _tags_and_metrics(entry: Entry, shorten: _Shorten) -> list[str]:
    def text(value: str | float, other: str | float | None) -> str:
        if isinstance(value, str):
            return shorten(value)
        # Other entries may hold close values, so nothing is rounded.
        if isinstance(other, float) and other != value and metric_text(other) == metric_text(value):
            return metric_text(value, [other])
        return metric_text(value)

    return [
        (f"{key} removed" if value is None else f"{key}={text(value, entry.replaced.get(key))}")
        + (f" (was {text(entry.replaced[key], value)})" if key in entry.replaced else "")
        for key, value in (*entry.tags.items(), *entry.metrics.items())
    ]


def provenance_text(provenance: dict[str, str | bool]) -> str:
    """Returns text such as `1f3a9c04 (with uncommitted changes) on main of https://...`."""
    words = {
        "commit": "{:.12}",
        "dirty": "(with uncommitted changes)",
        "branch": "on {}",
        "repository": "of {}",
        "run": "in {}" if provenance.get("commit") or provenance.get("repository") else "{}",
        "actor": "by {}",
    }
    return " ".join(form.format(str(provenance[key])) for key, form in words.items() if provenance.get(key))
