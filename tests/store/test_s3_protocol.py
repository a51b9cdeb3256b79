"""What the S3 API documents, and what stores and networks do that SeaweedFS on loopback does not."""

import base64
import hashlib
import io
import secrets

import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse
from urllib3.exceptions import ProtocolError, ReadTimeoutError, SSLError

from registry import BadInput, Registry, Unavailable
from registry.store.s3 import Bucket
from tests.support.models import conv

BREAKS = [None, ProtocolError("reset"), ReadTimeoutError(None, "", "stalled"), SSLError("bad record")]


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1")


def answering(*answers):
    """A bucket that sends nothing and is given these answers, and the list of its requests."""
    bucket, requests = Bucket("s3://models/registry"), []

    def answer(request, **_):
        requests.append(request)
        raw = answers[min(len(requests), len(answers)) - 1]
        return AWSResponse(request.url, raw.status, raw.headers, raw)

    bucket._client.meta.events.register("before-send.s3", answer)
    return bucket, requests


def response(body, status=200):
    return HTTPResponse(io.BytesIO(body), {"Content-Length": str(len(body))}, status, preload_content=False)


def broken(error):
    def read(*_):
        if error:
            raise error
        return b"da"

    raw = response(b"data")
    raw.read = read
    return raw


def test_listing_and_deleting_go_on_past_a_thousand_keys(team_stack):
    bucket, deleted = Bucket(team_stack["ONNX_REGISTRY_STORAGE"]), []
    bucket._client.meta.events.register(
        "provide-client-params.s3.DeleteObjects", lambda params, **_: deleted.append(len(params["Delete"]["Objects"]))
    )
    keys = [f"p/{number % 7}/{number}" for number in range(1010)]
    bucket.put((key, [b"x"]) for key in keys)
    keys.sort()
    assert [item.key for item in bucket.list("p/")] == keys
    assert [item.key for item in bucket.list("p/", keys[2])] == keys[3:]
    bucket.delete(keys[1:])
    assert [item.key for item in bucket.list("p/")] == keys[:1]
    assert deleted == [1000, 9]


@pytest.mark.parametrize("error", BREAKS, ids=repr)
def test_object_that_breaks_off_is_read_again(error):
    bucket, _ = answering(broken(error), response(b"data"))
    assert bucket.get("a") == b"data"


@pytest.mark.parametrize("error", BREAKS, ids=repr)
def test_object_that_always_breaks_off_is_a_failure_of_the_store(error):
    bucket, requests = answering(broken(error))
    with pytest.raises(Unavailable, match="s3://models/registry"):
        bucket.get("a")
    assert len(requests) == 3


def test_denied_read_is_never_a_missing_object():
    """S3 also answers AccessDenied for a missing key, if the caller may not list the bucket."""
    bucket, _ = answering(response(b"<Error><Code>AccessDenied</Code></Error>", 403))
    with pytest.raises(Unavailable, match="AccessDenied"):
        bucket.get("a")


def test_delete_that_is_told_to_slow_down_is_sent_again_with_its_md5():
    bucket, requests = answering(response(b"<Error><Code>SlowDown</Code></Error>", 503), response(b"<DeleteResult/>"))
    bucket.delete(["a"])
    digest = base64.b64encode(hashlib.md5(requests[0].body).digest())
    assert [request.headers["Content-MD5"] for request in requests] == [digest, digest]


def test_directory_bucket_is_refused():
    with pytest.raises(BadInput, match="general purpose"):
        Bucket("s3://models--use1-az4--x-s3/registry")


def test_endpoint_with_no_scheme_is_a_bad_setting(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:9000")
    with pytest.raises(BadInput, match="Invalid endpoint"):
        Bucket("s3://models/registry")


def test_only_a_large_body_is_sent_with_expect_100_continue():
    for size, asks in ((100_000, False), (4 << 20, True)):
        bucket, requests = answering(response(b""))
        bucket.put([("key", [bytes(size)])])
        assert ("Expect" in requests[0].headers) == asks


def test_every_put_has_the_checksum_that_object_lock_demands():
    bucket, requests = answering(response(b""))
    bucket.put([("key", [b"two ", b"parts"])])
    assert requests[0].headers["Content-MD5"] == base64.b64encode(hashlib.md5(b"two parts").digest())
    assert b"content-md5" in requests[0].headers["Authorization"]  # so the body need not be hashed a second time
    assert requests[0].headers["X-Amz-Content-SHA256"] == b"UNSIGNED-PAYLOAD"


def test_denied_request_names_the_rights_that_are_needed():
    bucket, _ = answering(response(b"<Error><Code>AccessDenied</Code></Error>", 403))
    with pytest.raises(Unavailable, match="s3:ListBucket"):
        bucket.get("a")


@pytest.mark.parametrize("locked", [False, True], ids=["versioned", "object-lock"])
def test_gc_in_a_versioned_bucket_says_that_it_freed_nothing(team_stack, team_services, monkeypatch, cli, locked):
    client, name = team_services.s3(), f"b{secrets.token_hex(6)}"
    client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=locked)
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    if locked:
        rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
        client.put_object_lock_configuration(
            Bucket=name, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
        )
    monkeypatch.setenv("ONNX_REGISTRY_STORAGE", f"s3://{name}/registry")
    with Registry.open() as registry:
        for seed in range(2):
            registry.push(conv(seed), name="net")
        registry.delete("net:1")
        plan = registry.gc(older_than="0s", dry_run=True)
        assert "frees nothing yet" in cli("gc", "--now", "--yes").stdout
        versions = client.list_object_versions(Bucket=name, Prefix="registry/chunks/")["Versions"]
        kept = sum(version["Size"] for version in versions if not version["IsLatest"])
        assert (plan.freed_bytes, plan.retained_bytes, registry.log()[0].freed_bytes) == (0, kept, 0)
        assert kept and registry.verify().ok


@pytest.mark.parametrize(
    ("endpoint", "bucket", "start"),
    [
        (None, "models", "https://models.s3.eu-south-1.amazonaws.com/key?"),
        (None, "our.models", "https://s3.eu-south-1.amazonaws.com/our.models/key?"),
        ("http://localhost:8333", "models", "http://localhost:8333/models/key?"),
    ],
)
def test_a_presigned_address_names_the_buckets_region(endpoint, bucket, start, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-south-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint) if endpoint else monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert Bucket(f"s3://{bucket}").presign("key").startswith(start)
