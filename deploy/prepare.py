"""Setup that docker-compose.yml runs before the server starts: `secrets FOLDER` or `bucket`. Both are idempotent."""

import json
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit


def _write_once(path: Path, text: str, mode: int) -> str:
    """Writes `text` unless the file exists, and returns the file's contents."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with open(partial, "w") as file:
            partial.chmod(mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    return path.read_text()


def make_secrets(folder: Path) -> None:
    # The other images run as other users, so their two files are readable by whoever mounts the volume.
    password = _write_once(folder / "postgres", secrets.token_hex(24), 0o644)
    _write_once(folder / "pgpass", f"*:*:*:registry:{password}\n", 0o600)

    key = _write_once(folder / "s3", secrets.token_hex(24), 0o600)
    identity = {"name": "registry", "credentials": [{"accessKey": "registry", "secretKey": key}], "actions": ["Admin"]}
    _write_once(folder / "seaweedfs.json", json.dumps({"identities": [identity]}), 0o644)
    _write_once(folder / "aws", f"[default]\naws_access_key_id = registry\naws_secret_access_key = {key}\n", 0o600)


def make_bucket() -> None:
    """Returns once a write has worked: SeaweedFS answers well before it can store anything."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    client, deadline = boto3.client("s3"), time.monotonic() + 120
    bucket = urlsplit(os.environ["ONNX_REGISTRY_STORAGE"]).netloc
    while True:
        try:
            with suppress(client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou):
                client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="ready", Body=bytes(1 << 20))
            client.delete_object(Bucket=bucket, Key="ready")
            return
        except (BotoCoreError, ClientError) as error:
            if time.monotonic() > deadline:
                raise SystemExit(f"The bucket {bucket} cannot be written: {error}") from None
            time.sleep(0.5)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["secrets", folder]:
            make_secrets(Path(folder))
        case ["bucket"]:
            make_bucket()
        case _:
            raise SystemExit(__doc__)
