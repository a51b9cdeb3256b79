"""Tags and metrics."""

from registry.index import versions
from registry.protocol.requests import SetTags
from registry.records.errors import NotFound
from registry.records.refs import check_labels
from registry.records.text import fold
from registry.records.versions import Labels
from registry.service.context import Context


def set_tags(context: Context, request: SetTags) -> Labels:
    check_labels({key: value or "" for key, value in request.tags.items()}, request.metrics)
    with context.transaction() as transaction:
        version = versions.resolve(transaction.connection, request.ref)
        context.caller.require_write(version.name)
        labels = versions.labels_of(transaction.connection, version)
        old_tags, old_metrics = (
            {fold(key): value for key, value in old.items()} for old in (labels.tags, labels.metrics)
        )
        tags, metrics = dict(request.tags), dict[str, float | None](request.metrics)
        for key, value in request.tags.items():
            if value is None and fold(key) not in old_tags:
                if fold(key) not in old_metrics:
                    raise NotFound(f"{version} has no tag or metric {key}.", "no-such-tag")
                metrics[key] = None
                del tags[key]
        replaced = {
            key: old[fold(key)]
            for new, old in ((tags, old_tags), (metrics, old_metrics))
            for key in new
            if fold(key) in old
        }
        if tags or metrics:
            transaction.record(
                "tag", model=version.name, version=version.number, tags=tags, metrics=metrics, replaced=replaced
            )
        return versions.labels_of(transaction.connection, version)
