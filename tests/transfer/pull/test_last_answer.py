import errno
import os
import shutil
from pathlib import Path

import pytest

from registry import NotFound, RegistryError, Unavailable
from registry.protocol.requests import FetchChunks, Resolve
from tests.support.models import mlp, save

KINDS = {"output": {}, "format": {"format": "onnx"}, "triton": {"layout": "triton"}}


def unreachable():
    raise Unavailable("The registry cannot be reached.")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def promoted(registry, tmp_path):
    """Version 1 is in the cache as `production`, which has since moved to version 2."""
    registry.push(save(mlp(1), tmp_path / "1/net.onnx", external="weights.bin"), alias="production")
    registry.pull("net:production")
    registry.push(save(mlp(2), tmp_path / "2/net.onnx", external="weights.bin"), alias="production")


@pytest.mark.parametrize("fallback", ["allow_stale", "offline"])
@pytest.mark.parametrize("kind", KINDS)
def test_repeated_pull_keeps_the_last_version_and_checks_its_bytes(registry, tmp_path, before, kind, fallback):
    served = tmp_path / "served"
    registry.pull("net:production", served, **KINDS[kind])
    expected = contents(served)
    before(Resolve, unreachable)
    before(FetchChunks, lambda: pytest.fail("the registry was asked"))
    options = {"force": True, fallback: True, **KINDS[kind]}
    again = registry.pull("net:production", served, **options)
    assert (again.version, again.stale, contents(served)) == (2, True, expected)

    weights = next(served.rglob("weights.bin"))
    weights.write_bytes(expected[weights][::-1])
    for output in (served, tmp_path / "elsewhere"):
        with pytest.raises(RegistryError, match="last named net:2, whose files are not in") as caught:
            registry.pull("net:production", output, **options)
        assert caught.value.code == ("not-cached" if fallback == "offline" else "unavailable")
    with pytest.raises(RegistryError, match="last named net:2"):
        registry.pull("net:production", **{fallback: True})
    assert contents(served) == expected | {weights: expected[weights][::-1]}


def test_answer_counts_even_if_its_download_fails(registry, before):
    before(FetchChunks, unreachable)
    with pytest.raises(Unavailable):
        registry.pull("net:production")
    with pytest.raises(NotFound, match="last named net:2"):
        registry.pull("net:production", offline=True)
    assert registry.pull("net:1", offline=True).version == 1


def test_alias_that_the_registry_denied_is_forgotten(registry):
    registry.remove_alias("net", "production")
    for offline in (False, True):
        with pytest.raises(NotFound):
            registry.pull("net:production", offline=offline)
    assert registry.pull("net:1", offline=True).version == 1


@pytest.mark.parametrize("gone", ["net:1", "net"])
def test_version_or_model_that_the_registry_denied_is_forgotten_by_every_name(registry, gone):
    registry.remove_alias("net", "production")
    registry.delete(gone, all_versions=gone == "net")
    with pytest.raises(NotFound):
        registry.pull(gone)
    for ref in ("net:1", "net:production"):
        with pytest.raises(NotFound, match="not in the cache"):
            registry.pull(ref, offline=True)


def test_cache_that_cannot_be_written_matters_only_if_it_keeps_an_older_answer(
    registry, tmp_path, isolated, monkeypatch
):
    def read_only(real):
        def guarded(path, *rest, **options):
            if str(path).startswith(str(isolated / "cache")):
                raise OSError(errno.EROFS, "Read-only file system")
            return real(path, *rest, **options)

        return guarded

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, read_only(getattr(os, name)))
    assert registry.pull("net:2", tmp_path / "served").version == 2
    with pytest.raises(RegistryError, match="older answer"):
        registry.pull("net:production", tmp_path / "served")


def test_cached_file_that_was_replaced_with_its_times_kept_is_fetched_again(registry):
    weights = Path(registry.pull("net:1").path).with_name("weights.bin")
    original, status = weights.read_bytes(), weights.stat()
    while weights.stat().st_ctime_ns == status.st_ctime_ns:  # the file system's clock may not have ticked yet
        weights.write_bytes(original[::-1])
        os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    registry.pull("net:1")
    assert weights.read_bytes() == original


def test_copied_cache_is_checked_and_used(registry, tmp_path, isolated, monkeypatch):
    shutil.copytree(isolated / "cache", tmp_path / "copy", copy_function=shutil.copyfile)
    monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(tmp_path / "copy"))
    pulled = registry.pull("net:production", offline=True, progress=lambda *_: pytest.fail("it was written again"))
    assert Path(pulled.path).read_bytes() == (tmp_path / "1/net.onnx").read_bytes()
