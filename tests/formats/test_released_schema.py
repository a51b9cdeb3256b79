"""The database of release 0.2.0 migrates on SQLite and PostgreSQL, and answers without a reindex."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from registry import Registry, migrations
from registry.index.database import Database
from registry.index.search import facet_counts
from registry.index.search.compiler import compile_query
from tests.formats.write import state


def move_to_postgresql(path, url):
    with closing(Database(f"sqlite:///{path}")) as old, closing(Database(url)) as new:  # noqa: SIM117
        with old.read() as source, new.write() as target:
            config = Config(attributes={"connection": target})
            config.set_main_option("script_location", str(Path(migrations.__file__).parent))
            command.upgrade(config, "0001")
            (sources := MetaData()).reflect(source)
            (targets := MetaData()).reflect(target)
            for table in targets.sorted_tables:
                rows = source.execute(sources.tables[table.name].select()).mappings().all()
                if rows and table.name != "registry_revision":
                    target.execute(table.insert(), rows)
                    if "id" in table.c:
                        sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                        target.exec_driver_sql(f"SELECT setval({sequence}, 1000)")
    path.unlink()


@pytest.fixture
def released(stack, request, monkeypatch, isolated):
    """The database's URL. The environment names the registry."""
    shutil.unpack_archive(Path(__file__).with_name("format-1-schema-0001.zip"), folder := isolated / "registry")
    if stack == "folder":
        return f"sqlite:///{folder}/registry.db"
    move_to_postgresql(folder / "registry.db", url := request.getfixturevalue("team_stack")["ONNX_REGISTRY_DATABASE"])
    monkeypatch.delenv("ONNX_REGISTRY_STORAGE")  # the store stays in the folder
    return url


def test_released_database_gains_formats_and_parameters_of_each_graph(released, isolated):
    def answers(registry):
        with closing(Database(released)) as database, database.read() as connection:
            facets = facet_counts.count(connection, compile_query(connection, "", all_versions=True))
        queries = ("format:onnx", "format:tflite", "params:108", "params:324", "params:17030")
        return facets["format"], facets["op"], [registry.search(query, all_versions=True).total for query in queries]

    with Registry.open() as registry:
        assert state(registry) == json.loads((isolated / "registry/expected.json").read_text())
        expected = {"onnx": 3}, {"Add": 2, "MatMul": 2, "Relu": 2, "Conv": 1}, [3, 0, 1, 0, 2]
        assert answers(registry) == expected
        ops = registry.ops(all_versions=True).ops
        assert {use.op_type: use.versions for use in ops} == expected[1]
        graphs = registry.show("bundle").graphs
        assert [(graph.format, graph.labels, graph.packed, graph.forest) for graph in graphs] == [
            ("onnx", [], [], None)
        ] * 3
        assert registry.reindex(outdated=True).reindexed >= 3
        assert answers(registry) == expected
        assert registry.ops(all_versions=True).ops == ops
        assert registry.verify(full=True).ok
