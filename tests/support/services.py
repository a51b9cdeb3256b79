"""A throwaway PostgreSQL and SeaweedFS on loopback, started when they are first needed."""

import glob
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass

from filelock import FileLock

# PostgreSQL refuses to run as root.
_AS_POSTGRES = ["runuser", "-u", "postgres", "--"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []


def postgres_program(name):
    return shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)


def missing_service():
    """Returns the name of a service that is not installed, or None."""
    return "PostgreSQL" if not postgres_program("initdb") else "SeaweedFS (weed)" if not shutil.which("weed") else None


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@dataclass
class Services:
    postgres_port: int
    aws: dict
    weed_pid: int

    def database_url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.postgres_port}/{name}"

    def sql(self, statement):
        import psycopg

        with psycopg.connect(self.database_url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def s3(self):
        import boto3

        keys = {name.lower(): self.aws[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        return boto3.session.Session().client("s3", "us-east-1", endpoint_url=self.aws["AWS_ENDPOINT_URL"], **keys)

    @contextmanager
    def registry(self):
        """Creates an empty registry, and yields the environment variables that point to it."""
        name = f"r{secrets.token_hex(6)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield self.aws | {
                "ONNX_REGISTRY_DATABASE": self.database_url(name),
                "ONNX_REGISTRY_STORAGE": f"s3://models/{name}",
            }
        finally:
            self.sql(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def start(folder):
    with FileLock(folder / "lock"):
        record = folder / "services.json"
        if not record.exists():
            record.write_text(json.dumps(asdict(started := _start(folder))))
            _wait_for_s3(started)
        return Services(**json.loads(record.read_text()))


def postgres(folder, *arguments):
    subprocess.run(
        [*_AS_POSTGRES, postgres_program(arguments[0]), "-D", folder / "postgres", *arguments[1:]],
        check=True,
        stdout=subprocess.DEVNULL,
        cwd=folder,
    )


def create_postgres(folder):
    (folder / "postgres").mkdir()
    if _AS_POSTGRES:
        folder.chmod(0o755)
        shutil.chown(folder / "postgres", "postgres")
    postgres(folder, "initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")


def start_postgres(folder, port):
    settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=200"
    postgres(folder, "pg_ctl", "start", "--wait", "-l", folder / "postgres" / "log", "-o", settings)


def _start(folder):
    postgres_port, *ports = free_ports(9)
    listeners = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    aws = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    (folder / "s3").mkdir()
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024"]
    options += ["-volume.max=0", "-volume.preStopSeconds=0", "-s3", "-s3.port.iceberg=0", "-disableHttp"]
    options += [f"-{name}={port}" for name, port in zip(listeners, ports, strict=True)]
    with open(folder / "weed.log", "wb") as log:
        weed = subprocess.Popen(
            ["weed", "server", f"-dir={folder / 's3'}", *options],
            env=os.environ | aws,
            stdout=log,
            stderr=log,
            cwd=folder,
        )
    create_postgres(folder)
    start_postgres(folder, postgres_port)
    return Services(postgres_port, aws, weed.pid)


def _wait_for_s3(services):
    """Waits until a write succeeds, since SeaweedFS answers well before it can store anything."""
    from botocore.exceptions import BotoCoreError, ClientError

    client, deadline = services.s3(), time.monotonic() + 120
    while True:
        try:
            with suppress(client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou):
                client.create_bucket(Bucket="models")
            client.put_object(Bucket="models", Key="ready", Body=os.urandom(1 << 20))
            return
        except (BotoCoreError, ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def stop(folder):
    if (folder / "services.json").exists():
        weed_pid = json.loads((folder / "services.json").read_text())["weed_pid"]
        with suppress(ProcessLookupError):
            os.kill(weed_pid, signal.SIGKILL)  # SeaweedFS is slow to stop gracefully
        postgres(folder, "pg_ctl", "stop", "--mode=immediate")
    shutil.rmtree(folder, ignore_errors=True)
