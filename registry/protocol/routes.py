"""One table of handlers and HTTP routes. The dispatcher, the server, the client and the OpenAPI document all use it.

The fields that a route's path names go in the path. The others go in the query string of a GET or DELETE, and in a
JSON body otherwise. `/-/` marks the end of a name or a reference, which may itself contain a slash.
"""

import re
import struct
from typing import Any, NamedTuple, get_args

from registry.protocol import requests
from registry.records import errors
from registry.records.tokens import TokenRole

PREFIX = "/api/v1"
FRAME = struct.Struct("<32sBI")
"""The header before each chunk in a body: its hash, the width of its elements, and its size."""
HAS_BASE = 0x80
"""A flag in the width byte: the hash of a suggested delta base comes between the header and the chunk."""
IS_ENCODED = 0x40
"""A flag in the width byte of an upload: the chunk is compressed, as it would be stored."""
IS_ADDRESS = 0x20
"""A flag in the width byte: what follows is the address from which to get the chunk."""


class Route(NamedTuple):
    method: str
    path: str
    role: TokenRole
    repeatable: bool = True
    """True if the request is safe to send again when its response was lost."""
    reads_models: bool = False
    """True if the handler runs native code on stored bytes or may take long, so it runs in a separate process."""

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")


# A request, its handler in `registry.service`, and its route. Handlers are named and not imported, so that a command
# loads only the one that it runs. tests/protocol/test_routes.py checks each against its request's types.
_TABLE: list[tuple[type[requests.Request[Any]], str, Route | None]] = [
    (requests.Search, "search:search", Route("GET", "/search", "read")),
    (requests.CountOps, "search:count_ops", Route("GET", "/ops", "read")),
    (requests.ListModels, "versions:list_models", Route("GET", "/models", "read")),
    (requests.ListVersions, "versions:list_versions", Route("GET", "/models/{name}", "read")),
    (requests.Show, "versions:show", Route("GET", "/versions/{ref}", "read")),
    (requests.CountFacets, "search:count_facets", Route("GET", "/facets", "read")),
    (requests.LocatePage, "search:locate_page", Route("GET", "/search/position", "read")),
    (requests.GetVocabulary, "search:vocabulary", Route("GET", "/vocabulary", "read")),
    (requests.GetTimeline, "timeline:timeline", Route("GET", "/models/{name}/-/timeline", "read")),
    (requests.ListTensors, "tensors:list_tensors", Route("GET", "/versions/{ref}/-/tensors", "read")),
    (
        requests.GetSkeleton,
        "graph_view:skeleton",
        Route("GET", "/versions/{ref}/-/skeleton", "read", reads_models=True),
    ),
    (requests.ListFiles, "list_files:list_files", Route("GET", "/versions/{ref}/-/files", "read", reads_models=True)),
    (requests.Compare, "diff:compare_versions", Route("GET", "/diff", "read", reads_models=True)),
    (
        requests.SetAlias,
        "aliases:set_alias",
        Route("PUT", "/versions/{ref}/-/aliases/{alias}", "write", repeatable=False),
    ),
    (
        requests.RollBack,
        "aliases:roll_back",
        Route("POST", "/models/{name}/-/aliases/{alias}/rollback", "write", repeatable=False),
    ),
    (requests.Yank, "yank:yank", Route("POST", "/yank", "write", repeatable=False)),
    (requests.Unyank, "yank:unyank", Route("POST", "/unyank", "write", repeatable=False)),
    (requests.Protect, "aliases:protect", Route("PATCH", "/models/{name}/-/aliases/{alias}", "admin")),
    (requests.ListAliases, "aliases:list_aliases", Route("GET", "/aliases", "read")),
    (requests.GetAliasesAt, "log:aliases_at", Route("GET", "/models/{name}/-/aliases", "read")),
    (requests.ReadLog, "log:read_log", Route("GET", "/log", "read")),
    (requests.Delete, "trash:delete", Route("DELETE", "/versions/{ref}", "write", repeatable=False)),
    (requests.Restore, "trash:restore", Route("POST", "/restore", "write", repeatable=False)),
    (requests.ListTrash, "trash:list_trash", Route("GET", "/trash", "read")),
    (requests.Prune, "trash:prune", Route("POST", "/prune", "write", repeatable=False)),
    (requests.MeasureUsage, "gc:usage", Route("GET", "/usage", "read")),
    (
        requests.RemoveAlias,
        "aliases:remove_alias",
        Route("DELETE", "/models/{name}/-/aliases/{alias}", "write", repeatable=False),
    ),
    (requests.SetTags, "tags:set_tags", Route("PATCH", "/versions/{ref}/-/labels", "write", repeatable=False)),
    (requests.Describe, "describe:describe", Route("PATCH", "/models/{name}/-/about", "write")),
    (requests.GetAbout, "describe:about", Route("GET", "/versions/{ref}/-/about", "read")),
    # Not under /versions, where an older server would answer 405 and its client could not advise an upgrade.
    (requests.RecordRun, "runs:record", Route("POST", "/runs/{ref}", "write", repeatable=False)),
    (requests.CheckVersion, "targets:check", Route("GET", "/check", "read")),
    (requests.ListTargets, "targets:list_targets", Route("GET", "/targets", "read")),
    (requests.GetTarget, "targets:get", Route("GET", "/targets/{name}", "read")),
    (requests.AddTarget, "targets:add", Route("POST", "/targets", "write")),
    (requests.RemoveTarget, "targets:remove", Route("DELETE", "/targets/{name}", "write", repeatable=False)),
    (requests.FindPush, "push:find_push", Route("GET", "/models/{name}/-/pushes", "read")),
    (requests.Resolve, "versions:manifest", Route("GET", "/manifests/{ref}", "read")),
    (requests.FetchChunks, "read_chunks:fetch", Route("POST", "/chunks/fetch", "read")),
    (requests.FetchStored, "stored_chunks:fetch", Route("POST", "/chunks/stored", "read")),
    (requests.FindMissing, "upload:find_missing", Route("POST", "/chunks/missing", "read")),
    (requests.Precheck, "push:precheck", Route("POST", "/admissions", "write")),
    (requests.Lease, "upload:lease", Route("POST", "/uploads", "write")),
    (requests.SendChunks, "upload:store", Route("POST", "/uploads/{upload}/chunks", "write")),
    (requests.Commit, "verify_upload:commit", Route("POST", "/uploads/{upload}/commit", "write", reads_models=True)),
    (requests.WhoAmI, "tokens:who_am_i", Route("GET", "/whoami", "read")),
    (requests.ListTokens, "tokens:list_tokens", Route("GET", "/tokens", "admin")),
    (requests.CreateToken, "tokens:create", Route("POST", "/tokens", "admin", repeatable=False)),
    (requests.RevokeToken, "tokens:revoke", Route("DELETE", "/tokens/{name}", "admin", repeatable=False)),
    (requests.ListWebhooks, "webhooks:list_webhooks", Route("GET", "/webhooks", "admin")),
    (requests.AddWebhook, "webhooks:add", Route("POST", "/webhooks", "admin", repeatable=False)),
    (requests.PingWebhook, "webhooks:ping", Route("POST", "/webhooks/{name}/-/test", "admin", repeatable=False)),
    (requests.RemoveWebhook, "webhooks:remove", Route("DELETE", "/webhooks/{name}", "admin", repeatable=False)),
    (requests.Reindex, "reindex:reindex", Route("POST", "/reindex", "admin", reads_models=True)),
    (requests.Gc, "gc:run_gc", Route("POST", "/gc", "admin", reads_models=True)),
    (requests.Verify, "verify:verify", Route("POST", "/verify", "admin", reads_models=True)),
    (requests.Recover, "recover:recover", Route("POST", "/recover", "admin", reads_models=True)),
    (
        requests.ImportHistory,
        "copy:import_history",
        Route("POST", "/uploads/{upload}/import", "admin", reads_models=True),
    ),
    # The server trusts the contents of these requests, so they have no route.
    (requests.CommitLocal, "push:commit_local", None),
    (requests.PushFile, "verify_upload:push_file", None),
]
HANDLERS = {kind: f"registry.service.{handler}" for kind, handler, _ in _TABLE}
ROUTES = {kind: route for kind, _, route in _TABLE if route}

STATUSES: dict[type[errors.RegistryError], int] = {
    errors.BadInput: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.BadModel: 422,
    errors.Damaged: 424,
    errors.Unavailable: 503,
}


def answer_type(kind: type[requests.Request[Any]]) -> Any:
    return get_args(kind.__orig_bases__[0])[0]  # type: ignore[attr-defined]
