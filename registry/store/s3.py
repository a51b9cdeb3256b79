"""Objects in an S3 bucket, found by the usual AWS settings. A PUT is as durable as the service makes it."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import boto3
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)
from botocore.utils import determine_content_length
from urllib3.exceptions import SSLError

from registry.records.concurrency import parallel_map
from registry.records.errors import BadInput, Unavailable
from registry.records.limits import DIRECT_SECONDS
from registry.records.recipes import Bytes
from registry.store.layout import PROBE
from registry.store.objects import Listed

_DELETED_AT_ONCE = 1000  # S3's limit
_READS = 3
_RIGHTS = "\nIt needs s3:GetObject, s3:PutObject and s3:DeleteObject on the prefix, and s3:ListBucket on the bucket."
_EXPECT_CONTINUE_MIN = 2 << 20  # bytes
_BROKEN_BODY = (IncompleteReadError, ReadTimeoutError, ResponseStreamingError, SSLError)
_CONFIG = Config(
    retries={"mode": "standard", "max_attempts": 4},
    signature_version="s3v4",  # presigned addresses would otherwise use the old scheme, which newer regions refuse
    connect_timeout=10,
    read_timeout=60,
    max_pool_connections=64,
    # Many compatible stores lack the newer checksums, and every chunk is checked against its own hash.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"payload_signing_enabled": False},  # the signature covers each body's MD5, which the store checks
)
# Otherwise boto3 presigns for AWS's global endpoint, which refuses the regions opened since 2019.
_REGIONAL = Config(s3={"addressing_style": "virtual"})


class Bucket:
    is_remote = True
    parallel = 8

    def __init__(self, address: str) -> None:
        match = re.fullmatch("s3://([^/]+)/*(.*?)/*", address)
        if not match:
            raise BadInput("ONNX_REGISTRY_STORAGE must be a folder or s3://bucket/prefix.", "bad-setting")
        if match[1].endswith("--x-s3"):
            raise BadInput(
                f"{address} is a directory bucket, which does not list its keys in order. Use a general purpose one.",
                "bad-setting",
            )
        self.address = address
        self._bucket, self._prefix = match[1], f"{match[2]}/" if match[2] else ""
        try:
            with self._errors():
                session = boto3.session.Session()
                self._client = session.client("s3", config=_CONFIG)
                if self._client.meta.endpoint_url.endswith(".amazonaws.com"):
                    self._client = session.client("s3", config=_CONFIG.merge(_REGIONAL))
        except ValueError as error:  # such as an endpoint with no scheme
            raise BadInput(f"The AWS settings for {address} cannot be used: {error}", "bad-setting") from None
        for operation in ("DeleteObjects", "PutObject"):
            self._client.meta.events.register(f"before-sign.s3.{operation}", _add_md5)
        self._client.meta.events.register("before-sign.s3.PutObject", _drop_expect_header)

    def put(self, objects: Iterable[tuple[str, Sequence[Bytes]]]) -> dict[str, str]:
        def send(item: tuple[str, bytes]) -> tuple[str, str]:
            with self._errors():
                response = self._client.put_object(Bucket=self._bucket, Key=self._prefix + item[0], Body=item[1])
                return item[0], response.get("ETag", "")

        return dict(parallel_map(send, ((key, b"".join(parts)) for key, parts in objects), 3))

    def get(self, key: str) -> bytes | None:
        with self._errors():
            reads = 0
            while True:
                try:
                    body = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"]
                except self._client.exceptions.NoSuchKey:
                    return None
                try:
                    data: bytes = body.read()
                    return data
                except _BROKEN_BODY:  # boto3's own retries end once the headers have come
                    if (reads := reads + 1) == _READS:
                        raise

    def tag(self, key: str) -> str | None:
        with self._errors():
            try:
                return str(self._client.head_object(Bucket=self._bucket, Key=self._prefix + key).get("ETag", ""))
            except ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                    raise
                return None

    def presign(self, key: str) -> str | None:
        with self._errors():
            location = {"Bucket": self._bucket, "Key": self._prefix + key}
            return str(self._client.generate_presigned_url("get_object", location, DIRECT_SECONDS))

    def list(self, prefix: str, after: str = "") -> Iterator[Listed]:
        location = {"Bucket": self._bucket, "Prefix": self._prefix + prefix}
        with self._errors():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(**location, **({"StartAfter": self._prefix + after} if after else {})):
                yield from (
                    Listed(item["Key"].removeprefix(self._prefix), item["Size"]) for item in page.get("Contents", ())
                )

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETED_AT_ONCE):
            batch = [{"Key": self._prefix + key} for key in keys[start : start + _DELETED_AT_ONCE]]
            with self._errors():
                response = self._client.delete_objects(Bucket=self._bucket, Delete={"Objects": batch, "Quiet": True})
            if failures := response.get("Errors"):  # the request as a whole succeeds
                raise Unavailable(
                    f"The store at {self.address} did not delete {failures[0]['Key']}: {failures[0]['Code']}"
                )

    def check_writable(self, key: str) -> None:
        self._probe()

    def keeps_deleted(self) -> bool:
        # Asking for the bucket's versioning would need one more right.
        return self._probe().get("VersionId", "null") != "null"

    def _probe(self) -> dict[str, str]:
        with self._errors():
            return dict(self._client.put_object(Bucket=self._bucket, Key=self._prefix + PROBE, Body=os.urandom(4096)))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, SSLError) as error:
            denied = isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") == "AccessDenied"
            raise Unavailable(f"The store at {self.address} failed: {error}{_RIGHTS if denied else ''}") from error


def _add_md5(request: AWSRequest, **_: object) -> None:
    """Deletes need a checksum, and so does each PUT under Object Lock. MD5 is the one that every store knows."""
    if "Content-MD5" not in request.headers:
        body = request.body if isinstance(request.body, bytes) else request.body.getvalue()
        digest = hashlib.md5(body, usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _drop_expect_header(request: AWSRequest, **_: object) -> None:
    """boto3 sends `Expect: 100-continue` with every body, which doubles the time of a small PUT."""
    if determine_content_length(request.body) < _EXPECT_CONTINUE_MIN:
        del request.headers["Expect"]
