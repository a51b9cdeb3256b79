"""The HTTP API: one table, from which the server, the client and the OpenAPI document are all made.

A request's fields go in the path where it names them; the rest go in the query of a GET or DELETE, and else in a
JSON body. `/-/` ends a name or a reference, which may itself hold a slash.
"""

import re
import struct
from typing import Any, NamedTuple, get_args

from registry.protocol import requests
from registry.records import errors
from registry.records.tokens import TokenRole

PREFIX = "/api/v1"
FRAME = struct.Struct("<32sBI")
"""Before each chunk in a body: its hash, the width of its elements, and its size."""
HAS_BASE = 0x80
"""Added to the width when the hash of a likely base comes between the frame and the chunk."""


class Route(NamedTuple):
    method: str
    path: str
    role: TokenRole
    repeatable: bool = True
    """Whether it may be sent again when its answer was lost."""
    reads_models: bool = False
    """It runs native code on stored bytes or may take long, so it runs in a process of its own."""

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")


ROUTES: dict[type[requests.Request[Any]], Route] = {
    requests.Search: Route("GET", "/search", "read"),
    requests.CountOps: Route("GET", "/ops", "read"),
    requests.ListModels: Route("GET", "/models", "read"),
    requests.ListVersions: Route("GET", "/models/{name}", "read"),
    requests.Show: Route("GET", "/versions/{ref}", "read"),
    requests.CountFacets: Route("GET", "/facets", "read"),
    requests.GetVocabulary: Route("GET", "/vocabulary", "read"),
    requests.GetTimeline: Route("GET", "/models/{name}/-/timeline", "read"),
    requests.ListTensors: Route("GET", "/versions/{ref}/-/tensors", "read"),
    requests.GetSkeleton: Route("GET", "/versions/{ref}/-/skeleton", "read", reads_models=True),
    requests.Compare: Route("GET", "/diff", "read", reads_models=True),
    requests.SetAlias: Route("PUT", "/versions/{ref}/-/aliases/{alias}", "write", repeatable=False),
    requests.RollBack: Route("POST", "/models/{name}/-/aliases/{alias}/rollback", "write", repeatable=False),
    requests.Protect: Route("PATCH", "/models/{name}/-/aliases/{alias}", "admin"),
    requests.ListAliases: Route("GET", "/aliases", "read"),
    requests.GetAliasesAt: Route("GET", "/models/{name}/-/aliases", "read"),
    requests.ReadLog: Route("GET", "/log", "read"),
    requests.Delete: Route("DELETE", "/versions/{ref}", "write", repeatable=False),
    requests.Restore: Route("POST", "/restore", "write", repeatable=False),
    requests.ListTrash: Route("GET", "/trash", "read"),
    requests.Prune: Route("POST", "/prune", "write", repeatable=False),
    requests.MeasureUsage: Route("GET", "/usage", "read"),
    requests.RemoveAlias: Route("DELETE", "/models/{name}/-/aliases/{alias}", "write", repeatable=False),
    requests.SetTags: Route("PATCH", "/versions/{ref}/-/labels", "write", repeatable=False),
    requests.CheckVersion: Route("GET", "/check", "read"),
    requests.ListTargets: Route("GET", "/targets", "read"),
    requests.GetTarget: Route("GET", "/targets/{name}", "read"),
    requests.AddTarget: Route("POST", "/targets", "write"),
    requests.RemoveTarget: Route("DELETE", "/targets/{name}", "write", repeatable=False),
    requests.FindPush: Route("GET", "/models/{name}/-/pushes", "read"),
    requests.Resolve: Route("GET", "/manifests/{ref}", "read"),
    requests.FetchChunks: Route("POST", "/chunks/fetch", "read"),
    requests.FindMissing: Route("POST", "/chunks/missing", "read"),
    requests.Precheck: Route("POST", "/admissions", "write"),
    requests.Lease: Route("POST", "/uploads", "write"),
    requests.SendChunks: Route("POST", "/uploads/{upload}/chunks", "write"),
    requests.Commit: Route("POST", "/uploads/{upload}/commit", "write", reads_models=True),
    requests.WhoAmI: Route("GET", "/whoami", "read"),
    requests.ListTokens: Route("GET", "/tokens", "admin"),
    requests.CreateToken: Route("POST", "/tokens", "admin", repeatable=False),
    requests.RevokeToken: Route("DELETE", "/tokens/{name}", "admin", repeatable=False),
    requests.Reindex: Route("POST", "/reindex", "admin", reads_models=True),
    requests.Gc: Route("POST", "/gc", "admin", reads_models=True),
    requests.Verify: Route("POST", "/verify", "admin", reads_models=True),
    requests.Recover: Route("POST", "/recover", "admin", reads_models=True),
    requests.ImportHistory: Route("POST", "/uploads/{upload}/import", "admin", reads_models=True),
}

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
