"""One MLflow operation, as its users write it: ACTION TRACKING_URI PATH [FOLDER_TO_SYNC]."""

import os
import sys
from pathlib import Path

import mlflow

action, uri, path, *to_sync = sys.argv[1:]
mlflow.set_tracking_uri(uri)
client = mlflow.MlflowClient()

if action == "prepare":
    client.create_experiment("bench", artifact_location=Path(path).as_uri() if uri.startswith("sqlite") else None)
    client.create_registered_model("bare")
elif action == "log_model":
    import onnx

    mlflow.set_experiment("bench")
    with mlflow.start_run():
        # Naming the requirements spares MLflow a subprocess of several seconds.
        mlflow.onnx.log_model(onnx.load(path), name="model", registered_model_name="logged", pip_requirements=["onnx"])
elif action == "bare":
    run = client.create_run("1").info
    (client.log_artifacts if Path(path).is_dir() else client.log_artifact)(run.run_id, path, "model")
    # A push is on the disk when it returns. MLflow leaves its copy in the page cache.
    for stored in (entry for folder in to_sync for entry in Path(folder).rglob("*")):
        os.fsync(descriptor := os.open(stored, os.O_RDONLY))
        os.close(descriptor)
    client.create_model_version("bare", f"{run.artifact_uri}/model", run.run_id)
elif action == "download":
    mlflow.artifacts.download_artifacts("models:/bare/1", dst_path=path)
elif action == "many":
    run = client.create_run("1").info
    for file in sorted(Path(path).glob("*.onnx")):
        client.log_artifact(run.run_id, str(file), file.stem)
        client.create_registered_model(file.stem)
        client.create_model_version(file.stem, f"{run.artifact_uri}/{file.stem}", run.run_id)
