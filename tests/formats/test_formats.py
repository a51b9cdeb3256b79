"""A registry written by any earlier release opens in this one with nothing lost."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from registry import Registry
from registry.index.migrate import HEAD
from registry.store.layout import FORMAT
from tests.formats.write import state
from tests.support.models import conv

FIXTURES = sorted(Path(__file__).parent.glob("*.zip"))


def test_todays_format_has_a_fixture():
    assert f"format-{FORMAT}-schema-{HEAD}" in [path.stem for path in FIXTURES]


@pytest.mark.filterwarnings("ignore::registry.records.yanks.YankedWarning")
@pytest.mark.parametrize("database", ["kept", "lost"])
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_stored_registry_opens_whole(fixture, database, tmp_path):
    shutil.unpack_archive(fixture, folder := tmp_path / "registry")
    expected = json.loads((folder / "expected.json").read_text())
    with Registry.open(folder) as registry:
        if database == "lost":
            (folder / "registry.db").unlink()
            assert not registry.recover().failed
        assert state(registry) == expected
        assert registry.verify(full=True).ok
        for version in expected["versions"]:
            registry.pull(f"{version['name']}:{version['version']}", output := tmp_path / version["digest"])
            for file in version["files"]:
                assert hashlib.sha256((output / file["path"]).read_bytes()).hexdigest() == file["sha256"]
        registry.restore("bundle:2")
        assert [hit.version for hit in registry.search("op:Conv runs-on:npu", all_versions=True)] == [3, 2]
        assert registry.push(conv(9), name="bundle").version == 4
