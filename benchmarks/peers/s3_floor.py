"""Moves a file to or from S3 in objects of 4 MiB, four at a time, by presigned addresses: put|get FILE."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import urllib3
from botocore.config import Config

action, path = sys.argv[1:]
client, http, size = (
    boto3.client("s3", config=Config(signature_version="s3v4")),
    urllib3.PoolManager(maxsize=4),
    4 << 20,
)


def move(offset: int) -> None:
    address = client.generate_presigned_url(f"{action}_object", {"Bucket": "models", "Key": f"floor/{offset}"})
    body = os.pread(file.fileno(), size, offset) if action == "put" else None
    if (status := http.request(action.upper(), address, body=body).status) != 200:
        raise SystemExit(f"S3 answered {status}.")


with open(path, "rb") as file, ThreadPoolExecutor(4) as pool:
    list(pool.map(move, range(0, os.path.getsize(path), size)))
