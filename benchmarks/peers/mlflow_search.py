"""Fills MLflow with the catalogue, its ops as tags, or times searches of it: fill|time TRACKING_URI SIZE."""

import json
import statistics
import sys
import timeit
from itertools import islice

import mlflow
import sqlalchemy

from benchmarks.catalogue import QUERIES, catalogue

action, uri, size = sys.argv[1:]
client = mlflow.MlflowClient(uri, uri)
client.search_registered_models(max_results=1)  # makes the tables

if action == "fill":
    # Straight into its tables: through its API this takes hours.
    with sqlalchemy.create_engine(uri).begin() as connection:
        tables = sqlalchemy.MetaData()
        tables.reflect(connection)
        remaining = enumerate(catalogue(int(size)))
        while batch := list(islice(remaining, 5000)):
            rows = {"registered_models": [], "model_versions": [], "model_version_tags": []}
            for index, version in batch:
                times = {"name": version.name, "creation_time": index, "last_updated_time": index}
                if version.number == 1:
                    rows["registered_models"].append(times)
                rows["model_versions"].append(
                    times | {"version": version.number, "current_stage": "None", "source": "x", "status": "READY"}
                )
                tags = {f"op_{op}": "1" for op in version.ops} | {
                    "opset": str(version.opset),
                    "producer": version.producer,
                    "team": version.team,
                }
                rows["model_version_tags"] += [
                    {"name": version.name, "version": version.number, "key": key, "value": value}
                    for key, value in tags.items()
                ]
            for table, table_rows in rows.items():
                connection.execute(tables.tables[table].insert(), table_rows)
        connection.exec_driver_sql("ANALYZE")
else:
    seconds = {}
    for ours, theirs in QUERIES.items():
        assert client.search_model_versions(theirs, max_results=50)
        times = timeit.repeat(
            lambda theirs=theirs: client.search_model_versions(theirs, max_results=50), number=1, repeat=5
        )
        seconds[ours] = statistics.median(times)
    print(json.dumps(seconds))
