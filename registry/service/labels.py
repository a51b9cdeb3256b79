"""Tags and metrics."""

from registry.index import versions
from registry.records.errors import NotFound
from registry.records.names import check_labels
from registry.records.requests import Label
from registry.records.text import fold
from registry.records.versions import Labels
from registry.service.site import Site


def label(site: Site, request: Label) -> Labels:
    check_labels({key: value or "" for key, value in request.tags.items()}, request.metrics)
    with site.change() as change:
        found = versions.resolve(change.connection, request.ref)
        before = {fold(key): value for key, value in versions.labels_of(change.connection, found).tags.items()}
        for key, value in request.tags.items():
            if value is None and fold(key) not in before:
                raise NotFound(f"{found} has no tag {key}.", "no-such-tag")
        if request.tags or request.metrics:
            replaced = {key: before[fold(key)] for key in request.tags if fold(key) in before}
            change.record(
                "tag",
                model=found.name,
                version=found.number,
                tags=request.tags,
                metrics=request.metrics,
                replaced=replaced,
            )
        return versions.labels_of(change.connection, found)
