import pytest

from registry import BadInput, Unavailable
from registry.store import s3
from registry.store.s3 import Bucket


@pytest.fixture
def bucket(team_stack):
    return Bucket(team_stack["ONNX_REGISTRY_STORAGE"])


def test_parts_come_back_as_one_object_until_it_is_deleted(bucket):
    bucket.put([("a/b/c", [b"one", memoryview(b"two")]), ("a/empty", [])])
    assert (bucket.get("a/b/c"), bucket.get("a/empty"), bucket.get("a/absent")) == (b"onetwo", b"", None)
    bucket.delete([])
    bucket.delete(["a/absent", "a/b/c"])
    assert (bucket.get("a/b/c"), bucket.get("a/empty")) == (None, b"")


def test_listing_and_deleting_go_on_past_one_page(bucket, monkeypatch):
    bucket._client.meta.events.register(
        "provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=2)
    )
    monkeypatch.setattr(s3, "_DELETED_AT_ONCE", 2)
    keys = [f"p/{folder}/{name}" for folder in "ab" for name in "012"]
    bucket.put((key, [key.encode()]) for key in [*reversed(keys), "q/a"])
    for after in ["", "p/a/", "p/a/10", *keys]:
        assert list(bucket.list("p/", after)) == [(key, len(key)) for key in keys if key > after]
    bucket.delete(keys[1:])
    assert [item.key for item in bucket.list("p/")] == keys[:1]
    assert list(bucket.list("absent/")) == []


def test_registries_whose_prefixes_start_alike_stay_apart(bucket):
    bucket.put([("a/b", [b"data"])])
    assert Bucket(f"{bucket.address}/").get("a/b") == b"data"
    other = Bucket(bucket.address[:-1])
    assert (other.get("a/b"), list(other.list("a/"))) == (None, [])


def test_wrong_key_is_a_failure_and_never_a_missing_object(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    refused = Bucket(bucket.address)
    for use in (
        lambda: refused.get("a/b"),
        lambda: refused.put([("a/b", [b"data"])]),
        lambda: list(refused.list("a/")),
        lambda: refused.delete(["a/b"]),
    ):
        with pytest.raises(Unavailable, match=bucket.address) as caught:
            use()
        assert "mistyped" not in str(caught.value)


def test_bucket_that_does_not_exist_is_a_failure_and_not_an_empty_store(team_stack):
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        Bucket("s3://absent/registry").get("a/b")


def test_object_that_the_service_would_not_delete_is_a_failure(bucket, monkeypatch):
    answer = {"Errors": [{"Key": "a/b", "Code": "AccessDenied"}]}
    monkeypatch.setattr(bucket._client, "delete_objects", lambda **_: answer)
    with pytest.raises(Unavailable, match="a/b: AccessDenied"):
        bucket.delete(["a/b"])


@pytest.mark.parametrize("address", ["s3://", "gs://models/registry"])
def test_address_that_names_no_bucket_is_refused(address):
    with pytest.raises(BadInput, match="s3://bucket/prefix"):
        Bucket(address)
