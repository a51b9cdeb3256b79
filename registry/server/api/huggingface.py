"""The Hugging Face Hub's read routes, so that its client can download from here. A revision is an alias or a number."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TypeVar

from flask import Blueprint, Response, request
from werkzeug.routing import BaseConverter

from registry.protocol.requests import Resolve, Show
from registry.records.errors import BadInput, NotFound, RegistryError
from registry.records.recipes import Recipe
from registry.records.refs import model_name
from registry.records.text import storable
from registry.records.versions import Manifest
from registry.server import errors
from registry.server.api.bodies import json_response
from registry.server.api.files import file_at, send_file
from registry.server.auth import requires_role
from registry.server.state import dispatch

blueprint = Blueprint("hub", __name__)
_View = TypeVar("_View", bound=Callable[..., Response])
_COMMIT_LENGTH = 40  # the client recognises a commit hash by its length; we use the start of the version's digest
_ERROR_CODES = {"no-such-model": "RepoNotFound", "bad-name": "RepoNotFound", "no-such-file": "EntryNotFound"}


class _Revision(BaseConverter):
    """Excludes the routes' keywords. Otherwise /ml/tree/revision/main would be read as a folder of the model `ml`."""

    regex = "(?!(?:resolve|revision|tree)$)[^/]+"
    part_isolating = True


blueprint.record_once(lambda state: state.app.url_map.converters.update(revision=_Revision))


@blueprint.errorhandler(NotFound)
def _not_found(error: RegistryError) -> Response:
    response = errors.respond(error)
    response.headers["X-Error-Code"] = _ERROR_CODES.get(error.code, "RevisionNotFound")
    return response


def _manifest(owner: str | None, name: str, revision: str) -> Manifest:
    try:
        name = model_name(f"{owner}/{name}" if owner else name)
        if re.fullmatch(f"[0-9a-f]{{{_COMMIT_LENGTH}}}", revision):
            return dispatch(Resolve(f"{name}@sha256:{revision}"))
        if "#" in revision:  # in a reference, what follows # is a graph's path
            raise BadInput("A revision is an alias or a version's number.", "bad-reference")
        return dispatch(Resolve(name if revision == "main" else f"{name}:{revision}"))
    except BadInput as error:
        raise NotFound(error.message, error.code) from None


def _routes(*rules: str) -> Callable[[_View], _View]:
    """Registers each rule twice: for `name` and for `owner/name`."""

    def register(view: _View) -> _View:
        for rule in rules:
            short = rule.format("<name>").replace("<revision>", "<revision:revision>")
            blueprint.get(short, defaults={"owner": None})(view)
            blueprint.get(rule.format("<owner>/<name>"))(view)
        return view

    return register


@_routes("/{}/resolve/<revision>/<path:path>")
@requires_role("read")
def resolve(owner: str | None, name: str, revision: str, path: str) -> Response:
    manifest = _manifest(owner, name, revision)
    response = send_file(file_at(manifest, path))
    response.headers["X-Repo-Commit"] = manifest.digest[:_COMMIT_LENGTH]
    return response


@_routes("/api/models/{}", "/api/models/{}/revision/<revision>")
@requires_role("read")
def revision_info(owner: str | None, name: str, revision: str = "main") -> Response:
    manifest = _manifest(owner, name, revision)
    siblings = [{"rfilename": file.path, "size": file.size, "blobId": file.sha256} for file in manifest.files]
    formats = {graph.format for graph in dispatch(Show(f"{manifest.name}:{manifest.version}")).graphs}
    about = {"id": manifest.name, "modelId": manifest.name, "private": True, "tags": sorted(formats)}
    return json_response(about | {"sha": manifest.digest[:_COMMIT_LENGTH], "siblings": siblings})


@_routes("/api/models/{}/tree/<revision>", "/api/models/{}/tree/<revision>/<path:path>")
@requires_role("read")
def tree(owner: str | None, name: str, revision: str, path: str = "") -> Response:
    manifest, top = _manifest(owner, name, revision), PurePosixPath(path)
    entries = {str(entry["path"]): entry for file in manifest.files for entry in _entries(file)}
    recursive = request.args.get("recursive", "").lower() in ("true", "1")
    depth = None if recursive else 1
    listing = [entries[key] for key in sorted(entries) if top in PurePosixPath(key).parents[:depth]]
    if not listing:
        raise NotFound(f"{manifest.name}:{manifest.version} has no folder {storable(path)}.", "no-such-file")
    return json_response(listing)


def _entries(file: Recipe) -> list[dict[str, object]]:
    folders = [
        {"type": "directory", "oid": "0" * _COMMIT_LENGTH, "size": 0, "path": str(folder)}
        for folder in PurePosixPath(file.path).parents[:-1]
    ]
    lfs = {"oid": file.sha256, "size": file.size, "pointerSize": 0}  # the Hub gives a SHA-256 only for LFS files
    return [
        *folders,
        {"type": "file", "oid": file.sha256[:_COMMIT_LENGTH], "size": file.size, "path": file.path, "lfs": lfs},
    ]
