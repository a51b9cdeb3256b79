"""docker-compose.yml, with no Docker engine: what it declares, and its commands run as processes on loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import urllib3

from tests.support.models import mlp, save
from tests.support.needs import unavailable
from tests.support.services import free_ports, missing_service, postgres, postgres_program

ROOT = Path(__file__).parent.parent


def configuration(**variables):
    if not (program := shutil.which("docker-compose")):
        unavailable("docker-compose is not installed, so docker-compose.yml was not checked")
    command = [program, "--env-file", os.devnull, "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


@pytest.fixture
def services():
    return configuration()["services"]


def mounts(service):
    return {volume["source"]: volume for volume in service["volumes"] if volume["type"] == "volume"}


def test_only_the_server_is_published_and_on_loopback_unless_asked(services):
    def published(services):
        return [
            (name, port["host_ip"], port["published"], port["target"])
            for name, service in services.items()
            for port in service.get("ports", ())
        ]

    assert published(services) == [("server", "127.0.0.1", "8000", 8000)]
    opened = configuration(ONNX_REGISTRY_LISTEN="0.0.0.0:80")["services"]
    assert published(opened) == [("server", "0.0.0.0", "80", 8000)]


def test_seaweedfs_has_no_network_and_the_rest_of_the_storage_an_internal_one(services):
    assert services["seaweedfs"]["network_mode"] == "none"
    assert list(services["postgres"]["networks"]) == list(services["s3"]["networks"]) == ["storage"]
    assert configuration()["networks"]["storage"]["internal"]
    assert "objects" not in mounts(services["server"])


def test_each_service_waits_until_what_it_needs_is_ready(services):
    waits = {
        name: {other: how["condition"] for other, how in service.get("depends_on", {}).items()}
        for name, service in services.items()
    }
    assert waits == {
        "secrets": {},
        "postgres": {"secrets": "service_completed_successfully"},
        "seaweedfs": {"secrets": "service_completed_successfully"},
        "s3": {"seaweedfs": "service_healthy"},
        "server": {"postgres": "service_healthy", "s3": "service_healthy"},
    }
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"secrets"}


def test_the_data_is_in_volumes_with_one_writer_each(services):
    assert {
        (source, name, mount["target"])
        for name, service in services.items()
        for source, mount in mounts(service).items()
        if not mount.get("read_only")
    } == {
        ("secrets", "secrets", "/secrets"),
        ("database", "postgres", "/var/lib/postgresql/data"),
        ("objects", "seaweedfs", "/data"),
    }


def test_no_credential_is_shipped(services):
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            if re.search("PASS|SECRET|KEY|TOKEN|CREDENTIAL|AUTH", name):
                assert name.endswith("FILE") and value.startswith("/secrets/")
            assert not re.search("://[^/]*:[^/]*@", value or "")


def test_secrets_differ_between_installations_and_outlive_a_restart(tmp_path):
    def generate(folder):
        folder.mkdir(exist_ok=True)
        subprocess.run([sys.executable, ROOT / "deploy/prepare.py", "secrets", folder], check=True)
        return {path.name: path.read_text() for path in folder.iterdir()}

    first, other = generate(tmp_path / "first"), generate(tmp_path / "other")
    assert first and not first.items() & other.items()
    assert generate(tmp_path / "first") == first
    (tmp_path / "first/pgpass").unlink()  # as if the first start had been cut short
    assert generate(tmp_path / "first") == first


def test_the_image_does_not_run_as_root(services):
    assert int(re.findall(r"(?m)^USER (.+)", (ROOT / "Dockerfile").read_text())[-1]) > 0
    assert not any("user" in service or "privileged" in service for service in services.values())


class Processes:
    """Stands in for the engine and the images' entrypoints. Paths, ports and host names become this test's own."""

    def __init__(self, services, folder, cleanup):
        self.services, self.folder, self.cleanup = services, folder, cleanup
        self.server_port, self.s3_port, self.postgres_port, *self.weed_ports = free_ports(11)
        self.swaps = {
            "/app/": f"{ROOT}/",
            "/secrets": f"{folder}/secrets",
            "/data": f"{folder}/objects",
            "0.0.0.0": "127.0.0.1",
            "@postgres:": "@127.0.0.1:",
            "//s3:": "//127.0.0.1:",
            "8000": str(self.server_port),
            "8333": str(self.s3_port),
            "5432": str(self.postgres_port),
        }
        folder.chmod(0o755)
        for name in ("bin", "secrets", "objects", "postgres"):
            (folder / name).mkdir()
        for name, arguments in {"python": "", "registry": "-m registry"}.items():
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
            (folder / "bin" / name).chmod(0o755)

    def local(self, text, swaps=None):
        swaps = swaps or self.swaps
        return re.sub("|".join(map(re.escape, swaps)), lambda match: swaps[match[0]], text)

    def environment(self, name):
        path = [self.folder / "bin", Path(postgres_program("initdb")).parent, os.environ["PATH"]]
        variables = self.services[name].get("environment", {})
        image = {"PATH": os.pathsep.join(map(str, path)), "PYTHONPATH": str(ROOT)}
        image |= dict.fromkeys(("HOME", "TMPDIR"), str(self.folder))
        return image | {key: self.local(value) for key, value in variables.items() if value}

    def command(self, name):
        return [self.local(word) for word in self.services[name]["command"]]

    def execute(self, name, *command, **variables):
        return subprocess.run(command, env=self.environment(name) | variables, capture_output=True, text=True)

    def start(self, name, *command):
        process = subprocess.Popen(command, env=self.environment(name), cwd=self.folder, start_new_session=True)
        self.cleanup.callback(self.kill, process)
        return process

    def kill(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def wait_until_healthy(self, name, process=None, swaps=None):
        check = [self.local(word, swaps) for word in self.services[name]["healthcheck"]["test"][1:]]
        deadline = time.monotonic() + 180
        while self.execute(name, *check).returncode:
            assert not process or process.poll() is None, f"{name} ended"
            assert time.monotonic() < deadline, f"{name} never became healthy"
            time.sleep(0.5)

    def start_postgres(self):
        variables = self.environment("postgres")
        if os.geteuid() == 0:
            shutil.chown(self.folder / "postgres", "postgres")
        options = [f"--username={variables['POSTGRES_USER']}", f"--pwfile={variables['POSTGRES_PASSWORD_FILE']}"]
        options += variables["POSTGRES_INITDB_ARGS"].split()
        postgres(self.folder, "initdb", *options, "--auth-local=trust", "--auth-host=scram-sha-256", "--no-sync")
        settings = f"-p {self.postgres_port} -h 127.0.0.1 -k {self.folder / 'postgres'}"
        postgres(self.folder, "pg_ctl", "start", "--wait", "-l", self.folder / "postgres/log", "-o", settings)
        self.cleanup.callback(postgres, self.folder, "pg_ctl", "stop", "--mode=immediate")
        address = [f"--host={self.folder / 'postgres'}", f"--port={self.postgres_port}"]
        assert not self.execute("postgres", "createdb", *address, options[0], variables["POSTGRES_USER"]).stderr

    def up(self):
        assert not self.execute("secrets", *self.command("secrets")).stderr
        listeners = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = [f"-{name}={port}" for name, port in zip(listeners, self.weed_ports, strict=True)]
        weed = self.start("seaweedfs", "weed", *self.command("seaweedfs"), *ports)
        self.start_postgres()
        self.wait_until_healthy("postgres")
        self.wait_until_healthy("seaweedfs", weed, {"8333": str(self.weed_ports[0])})  # its own port, not the relay's
        self.wait_until_healthy("s3", self.start("s3", "socat", *self.command("s3")))
        self.wait_until_healthy("server", self.start("server", *self.command("server")))


@pytest.fixture
def running(services):
    if missing := missing_service() or next((name for name in ("socat", "wget") if not shutil.which(name)), None):
        unavailable(f"{missing} is not installed, so the commands of docker-compose.yml were not run")
    # Not tmp_path: the postgres user cannot enter it, and it is too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="compose-") as folder, ExitStack() as cleanup:
        processes = Processes(services, Path(folder), cleanup)
        processes.up()
        yield processes


def test_its_commands_make_a_registry_that_wants_credentials(running, cli, tmp_path, monkeypatch):
    made = running.execute("server", "registry", "token", "create", "alice", "--role", "admin")
    assert made.returncode == 0, made.stderr
    url, model = f"http://127.0.0.1:{running.server_port}", save(mlp(), tmp_path / "net.onnx")
    monkeypatch.setenv("ONNX_REGISTRY_URL", url)
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", made.stdout.strip())
    cli("push", model)
    monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(tmp_path / "another cache"))
    assert Path(cli("pull", "net").stdout.strip()).read_bytes() == model.read_bytes()

    assert urllib3.request("GET", f"{url}/api/v1/search").status == 401
    assert urllib3.request("GET", f"http://127.0.0.1:{running.s3_port}/models").status == 403
    assert "password" in running.execute("server", "registry", "list", PGPASSFILE=str(tmp_path / "none")).stderr
    again = running.execute("server", "python", ROOT / "deploy/prepare.py", "bucket")
    assert again.returncode == 0, again.stderr
