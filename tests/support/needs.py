import os

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("REGISTRY_TESTS_REQUIRE_ALL") else pytest.skip)(reason)
