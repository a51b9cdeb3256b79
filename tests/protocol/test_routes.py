from pkgutil import resolve_name
from typing import get_type_hints

import pytest

from registry.protocol import requests
from registry.protocol.routes import HANDLERS, ROUTES, answer_type
from registry.service.context import Context


@pytest.mark.parametrize("kind", requests.Request.__subclasses__(), ids=lambda kind: kind.__name__)
def test_each_request_has_a_handler_that_takes_it_and_gives_its_answer(kind):
    assert list(get_type_hints(resolve_name(HANDLERS[kind])).values()) == [Context, kind, answer_type(kind)]


def test_only_the_requests_that_the_server_trusts_have_no_route():
    assert HANDLERS.keys() - ROUTES.keys() == {requests.CommitLocal, requests.PushFile}
