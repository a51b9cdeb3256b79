"""The OpenAPI document, made from the route table and the shared records, and a page that shows it."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from flask import Blueprint, Response, render_template, request

from registry.protocol.requests import FetchChunks, FetchStored, SendChunks
from registry.protocol.routes import PREFIX, ROUTES, Route, answer_type
from registry.records.graph import Notice
from registry.records.push import Pushed
from registry.server.api.archives import DownloadArchive
from registry.server.api.bodies import json_response
from registry.server.api.files import UploadOptions
from registry.server.auth import requires_role

blueprint = Blueprint("openapi", __name__)
_Schema = dict[str, Any]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_ZIP = {"application/zip": _BYTES["application/octet-stream"]}
_FRAMES = (
    "Each chunk follows its BLAKE3 (32 bytes), its element width (1) and its size (4, little-endian). "
    "If 128 is added to the width, the BLAKE3 of a stored chunk that is much like it comes next. "
    "If 64 is added, an uploaded chunk is in its stored form. If 32 is, a download has its address in its place."
)


class Error(msgspec.Struct):
    error: Notice


class Download(msgspec.Struct):
    """A version's graph. Takes Range, If-Range, If-None-Match and HEAD; the ETag is the file's SHA-256."""

    ref: str


class DownloadFile(msgspec.Struct):
    """Any file of a version. Takes Range, If-Range, If-None-Match and HEAD; the ETag is the file's SHA-256."""

    ref: str
    path: str


class _Upload(msgspec.Struct):
    upload: str


# (request type, route, response type, whether the request's body is raw bytes). The response type `bytes` is not JSON.
_OPERATIONS: list[tuple[Any, Route, Any, bool]] = [
    *(
        (
            request_type,
            route,
            bytes if request_type in (FetchChunks, FetchStored) else answer_type(request_type),
            request_type is SendChunks,
        )
        for request_type, route in ROUTES.items()
    ),
    (UploadOptions, Route("PUT", "/models/{name}", "write"), Pushed, True),
    (Download, Route("GET", "/files/{ref}", "read"), bytes, False),
    (DownloadFile, Route("GET", "/files/{ref}/-/{path}", "read"), bytes, False),
    (DownloadArchive, Route("GET", "/archives/{ref}", "read"), bytes, False),
]


@cache
def document() -> _Schema:
    request_types = [_Upload if request_type is SendChunks else request_type for request_type, *_ in _OPERATIONS]
    response_types = [response_type for _, _, response_type, _ in _OPERATIONS]
    (error, *schemas), components = msgspec.json.schema_components(
        [Error, *request_types, *response_types], ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, _Schema] = {}
    for (request_type, route, response_type, raw), fields, response_schema in zip(
        _OPERATIONS, schemas, schemas[len(request_types) :], strict=False
    ):
        operation = _operation(route, components.pop(fields["$ref"].rpartition("/")[2]), raw)
        content = _BYTES if response_type is bytes else {"application/json": {"schema": response_schema}}
        if request_type is DownloadArchive:
            content = _ZIP
        responses: _Schema = (
            {"204": {"description": "Done."}}
            if request_type is SendChunks
            else {"200": {"description": "Done.", "content": content}}
        )
        if route.reads_models:
            responses["202"] = {"description": "With `Prefer: respond-async`: still working. Send the same again."}
        responses["default"] = {"description": "Refused.", "content": {"application/json": {"schema": error}}}
        words = (inspect.getdoc(request_type) or "").split()
        if request_type in (SendChunks, FetchChunks, FetchStored):
            words.append(_FRAMES)
        description = " ".join(words)
        operation |= {
            "operationId": request_type.__name__,
            "description": description,
            "x-role": route.role,
            "responses": responses,
        }
        paths.setdefault(PREFIX + route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "onnx-registry", "version": version("onnx-registry")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, fields: _Schema, raw: bool) -> _Schema:
    properties, required = dict(fields["properties"]), fields["required"]
    operation: _Schema = {"parameters": []}
    for name in list(properties):
        if name in route.in_path or raw or not route.has_body:
            location = "path" if name in route.in_path else "query"
            operation["parameters"].append(
                {"name": name, "in": location, "required": name in required, "schema": properties.pop(name)}
            )
    if raw or properties:
        body = {
            "type": "object",
            "properties": properties,
            "required": [name for name in required if name in properties],
        }
        content = _BYTES if raw else {"application/json": {"schema": body | {"additionalProperties": False}}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


@blueprint.get("/openapi.json")
@requires_role(None)
def specification() -> Response:
    return json_response(document() | {"servers": [{"url": request.script_root or "/"}]})


@blueprint.get("/docs")
@requires_role(None)
def docs() -> str:
    return render_template("docs.html", document=document())
