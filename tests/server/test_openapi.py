import os
import secrets

import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.server.harness import Api, bearer, read_in_process
from tests.support.models import conv
from tests.support.serving import running_server

EXAMPLES = int(os.environ.get("REGISTRY_TESTS_FUZZ_EXAMPLES", "5"))


def test_requests_made_from_the_specification_never_fail_the_server(stack, monkeypatch):
    with running_server() as server:
        read_in_process(server.app, monkeypatch)
        api = Api(server)
        schema = schemathesis.openapi.from_wsgi("/openapi.json", server.app)
        schema.validate()
        # A name that no generated request will hit on, and so revoke.
        token, statuses = server.local.create_token(secrets.token_hex(16), "admin").token, set()

        def fuzz(operation):
            server.local.push(conv(), name="net", alias="staging")
            real = {"ref": "net", "name": "net", "upload": api.upload()}
            cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

            @settings(max_examples=EXAMPLES, phases=[Phase.generate])
            @given(cases, st.booleans())
            def run(case, existing):
                if existing:  # or nearly all would end at "no such model"
                    case.path_parameters = {key: real.get(key, value) for key, value in case.path_parameters.items()}
                response = case.call(headers=bearer(token))
                assert response.status_code < 500, case.as_curl_command()
                statuses.add(response.status_code)

            run()

        for operation in schema.get_all_operations():
            fuzz(operation.ok())
        assert {200, 400, 404} <= statuses
        assert api("GET", "whoami", token=token).status_code == 200
