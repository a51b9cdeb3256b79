import os

from tests.server.harness import Api, refusal
from tests.support.models import conv
from tests.support.serving import running_server


def empty_the_database(stack, isolated):
    if stack == "folder":
        (isolated / "registry/registry.db").write_bytes(b"")
        return
    import psycopg

    with psycopg.connect(os.environ["ONNX_REGISTRY_DATABASE"]) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


def test_server_whose_database_is_emptied_advises_recover(stack, isolated, cli, caplog):
    with running_server() as server:
        api = Api(server)
        server.local.push(conv(), name="net")
        empty_the_database(stack, isolated)
        for _ in range(2):  # also after a command has looked at the empty database
            response = api("GET", "models")
            assert refusal(response) == (503, "unavailable")
            assert "registry recover" in response.text
            assert server.app.extensions["registry"].context.database.address not in response.text
            assert "registry recover" in cli("list", status=1).stderr
        assert "has lost its tables" in caplog.text
        cli("recover")
        assert [model["name"] for model in api("GET", "models").json["models"]] == ["net"]
