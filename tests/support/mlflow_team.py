"""Fills an MLflow registry as a team would. Full MLflow runs this file: python mlflow_team.py FOLDER URI..."""

import sys
from pathlib import Path

import mlflow
import onnx
from mlflow.entities import Metric


def fill(files, uri):
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    client = mlflow.MlflowClient()
    client.create_registered_model("Churn Model", {"owner": "growth", "team": "web"}, "Who will leave.")

    def log(seed, name):
        return mlflow.onnx.log_model(onnx.load(files / f"{seed}.onnx"), name=name, pip_requirements=["onnx"])

    def register(source, run=None, name="Churn Model", **fields):
        client.create_model_version(name, source, run and run.info.run_id, **fields)

    git = {"mlflow.source.git.commit": "ab" * 20, "mlflow.source.git.repoURL": "https://me:hunter2@git.example.com/r"}
    with mlflow.start_run(tags={"mlflow.user": "ada", **git}) as run:
        first, second = log(1, "first"), log(2, "second")
        client.log_batch(run.info.run_id, [Metric("loss", float("nan"), 1, 0), Metric("gain", float("inf"), 1, 0)])
        mlflow.log_metric("accuracy", 0.8, step=1, model_id=first.model_id)
        mlflow.log_metric("accuracy", 0.9, step=2, model_id=second.model_id)
        for folder in ("plain", "sklearn", "broken"):
            mlflow.log_artifacts(files / folder, folder)
    runs = f"runs:/{run.info.run_id}"
    register(first.model_uri, model_id=first.model_id, description="The first.", tags={"Data": "a", "data": "b"})
    mlflow.register_model(first.model_uri, "Churn Model")
    register(f"{runs}/second", run)
    register(f"{runs}/broken", run)
    register(f"{runs}/sklearn", run)
    register(f"{runs}/plain/net.onnx", run)
    client.delete_model_version("Churn Model", "2")
    client.set_registered_model_alias("Churn Model", "Champion", "3")
    client.transition_model_version_stage("Churn Model", "1", "Production")
    client.create_registered_model("churn-model")
    register(f"{run.info.artifact_uri}/plain", run, "churn-model")


if __name__ == "__main__":
    for uri in sys.argv[2:]:
        fill(Path(sys.argv[1]), uri)
