"""The Hugging Face Hub's read routes, so that its client can download from here. A revision is an alias or a number."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import TypeVar

from flask import Blueprint, Response, g, request
from msgspec import Struct
from werkzeug.routing import BaseConverter

from registry.index import versions
from registry.protocol.requests import ListVersions, Resolve, Show
from registry.records.errors import BadInput, NotFound, RegistryError
from registry.records.limits import MIB
from registry.records.recipes import Recipe
from registry.records.refs import Ref, model_name
from registry.records.text import fold, storable
from registry.records.versions import Hit, Manifest
from registry.server import errors
from registry.server.api.bodies import from_body, json_response
from registry.server.api.files import file_at, send_file
from registry.server.auth import requires_role
from registry.server.state import context, dispatch

blueprint = Blueprint("hub", __name__)
_View = TypeVar("_View", bound=Callable[..., Response])
_COMMIT_LENGTH = 40  # the client recognises a commit hash by its length; we use the start of the version's digest
_ERROR_CODES = {"no-such-model": "RepoNotFound", "bad-name": "RepoNotFound", "no-such-file": "EntryNotFound"}
_IMPLIED_OWNER = "sentence-transformers"  # that library puts it before every name that has no owner
_PAGE_VERSIONS = 500


class _Revision(BaseConverter):
    """Excludes the routes' keywords. Otherwise /ml/tree/revision/main would be read as a folder of the model `ml`."""

    regex = "(?!(?:refs|resolve|revision|tree)$)[^/]+"
    part_isolating = True


blueprint.record_once(lambda state: state.app.url_map.converters.update(revision=_Revision))


def _not_found(error: RegistryError) -> Response:
    response = errors.respond(error)
    response.headers["X-Error-Code"] = _ERROR_CODES.get(error.code, "RevisionNotFound")
    return response


blueprint.register_error_handler(NotFound, _not_found)


def _exists(name: str) -> bool:
    """A model in the trash counts, so that deleting it does not hand its clients another model."""
    with context().database.read() as connection:
        return versions.find(connection, Ref(storable(name)), trash=True) is not None


def _model_name(owner: str | None, name: str) -> str:
    asked = model_name(f"{owner}/{name}" if owner else name)
    if owner and fold(owner) == _IMPLIED_OWNER and not _exists(asked) and _exists(name):
        return model_name(name)
    return asked


def _manifest(owner: str | None, name: str, revision: str) -> Manifest:
    try:
        name = _model_name(owner, name)
        if re.fullmatch(f"[0-9a-f]{{{_COMMIT_LENGTH}}}", revision):
            return dispatch(Resolve(f"{name}@sha256:{revision}"))
        if "#" in revision:  # in a reference, what follows # is a graph's path
            raise BadInput("A revision is an alias or a version's number.", "bad-reference")
        return dispatch(Resolve(name if revision == "main" else f"{name}:{revision}"))
    except BadInput as error:
        raise NotFound(error.message, error.code) from None


def _routes(*rules: str, method: str = "GET") -> Callable[[_View], _View]:
    """Registers each rule twice: for `name` and for `owner/name`."""

    def register(view: _View) -> _View:
        for rule in rules:
            short = rule.format("<name>").replace("<revision>", "<revision:revision>")
            blueprint.route(short, methods=[method], defaults={"owner": None})(view)
            blueprint.route(rule.format("<owner>/<name>"), methods=[method])(view)
        return view

    return register


@_routes("/{}/resolve/<revision>/<path:path>")
@requires_role("read")
def resolve(owner: str | None, name: str, revision: str, path: str) -> Response:
    """Serves only the version's own files. Clients cache by commit, and a model's card changes without a new one."""
    manifest = _manifest(owner, name, revision)
    try:
        file = file_at(manifest, path)
    except NotFound as error:  # with the commit, the client remembers that the file is missing
        response = _not_found(error)
    else:
        response = send_file(file)
    response.headers["X-Repo-Commit"] = manifest.digest[:_COMMIT_LENGTH]
    return response


@_routes("/api/models/{}", "/api/models/{}/revision/<revision>")
@requires_role("read")
def revision_info(owner: str | None, name: str, revision: str = "main") -> Response:
    manifest = _manifest(owner, name, revision)
    siblings = [{"rfilename": file.path, "size": file.size, "blobId": file.sha256} for file in manifest.files]
    version = dispatch(Show(f"{manifest.name}:{manifest.version}"))
    formats = {graph.format for graph in version.graphs}
    about = {"id": manifest.name, "modelId": manifest.name, "private": True, "tags": sorted(formats)}
    about |= {"author": version.owner} if version.owner else {}
    about |= {"cardData": {"description": version.description}} if version.description else {}
    return json_response(about | {"sha": manifest.digest[:_COMMIT_LENGTH], "siblings": siblings})


@_routes("/api/models/{}/refs")
@requires_role("read")
def refs(owner: str | None, name: str) -> Response:
    """Aliases move, so they are branches. Numbers never do, so they are tags."""
    if owner is None and _exists(f"{name}/refs"):  # the same address asks for that model's info
        return revision_info(name, "refs")
    try:
        hits = list(_all_versions(_model_name(owner, name)))
    except BadInput as error:
        raise NotFound(error.message, error.code) from None
    main = [("main", hit.digest) for hit in hits if not hit.yanked][:1]  # none if all versions are yanked
    aliases = sorted((alias, hit.digest) for hit in hits for alias in hit.aliases if alias != "main")
    branches = [_git_ref("heads", alias, digest) for alias, digest in main + aliases]
    tags = [_git_ref("tags", str(hit.version), hit.digest) for hit in hits]
    return json_response({"branches": branches, "tags": tags, "converts": [], "pullRequests": []})


def _all_versions(name: str) -> Iterator[Hit]:
    page = dispatch(ListVersions(name, _PAGE_VERSIONS))
    yield from page
    while page.next:
        page = dispatch(ListVersions(name, _PAGE_VERSIONS, page.next))
        yield from page


def _git_ref(kind: str, name: str, digest: str) -> dict[str, str]:
    return {"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": digest[:_COMMIT_LENGTH]}


@blueprint.get("/api/whoami-v2")
@requires_role("read")
def whoami() -> Response:
    token = {"displayName": g.caller.name, "role": "write" if g.caller.has("write") else "read"}  # the Hub has no admin
    auth = {"type": "access_token", "accessToken": token}
    return json_response({"type": "user", "name": g.caller.name, "fullname": g.caller.name, "orgs": [], "auth": auth})


class _Paths(Struct):
    paths: list[str]


@_routes("/api/models/{}/paths-info/<revision>", method="POST")
@requires_role("read")
def paths_info(owner: str | None, name: str, revision: str) -> Response:
    """Takes a form or JSON. As on the Hub, a path that does not exist is left out."""
    entries = _entries_by_path(_manifest(owner, name, revision))
    request.max_content_length = request.max_form_memory_size = MIB
    paths = from_body(_Paths, {}).paths if request.is_json else request.form.getlist("paths")
    unique = dict.fromkeys(path.rstrip("/") for path in paths)
    return json_response([entries[path] for path in unique if path in entries])


@_routes("/api/models/{}/tree/<revision>", "/api/models/{}/tree/<revision>/<path:path>")
@requires_role("read")
def tree(owner: str | None, name: str, revision: str, path: str = "") -> Response:
    manifest, top = _manifest(owner, name, revision), PurePosixPath(path)
    entries = _entries_by_path(manifest)
    recursive = request.args.get("recursive", "").lower() in ("true", "1")
    depth = None if recursive else 1
    listing = [entries[key] for key in sorted(entries) if top in PurePosixPath(key).parents[:depth]]
    if not listing:
        raise NotFound(f"{manifest.name}:{manifest.version} has no folder {storable(path)}.", "no-such-file")
    return json_response(listing)


def _entries_by_path(manifest: Manifest) -> dict[str, dict[str, object]]:
    return {str(entry["path"]): entry for file in manifest.files for entry in _entries(file)}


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
