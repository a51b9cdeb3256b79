"""Marks the tests that `make quick` leaves out as `slow`. pyproject.toml loads this plugin."""

import pytest

SLOW_FIXTURES = {
    "browser",
    "checkout",  # runs git many times
    "real_export",  # downloads a model
    "runtime",  # loads models in several releases of onnxruntime
    "server",  # starts processes that parse models
    "team_services",  # PostgreSQL and S3
}
# These parameters make a fixture request PostgreSQL and S3, or a server, only when the test runs.
SLOW_PARAMETERS = {"team", "http"}
# Folders and files under tests/ whose tests start many processes, wait for timeouts, or build large inputs.
SLOW_PATHS = (
    "cli/test_check.py",
    "cli/test_main.py",
    "cli/test_maintenance.py",
    "cli/test_wildcards.py",
    "compat/test_web.py",
    "contract/test_check.py",
    "contract/test_copy.py",
    "contract/test_yank.py",
    "diff/test_bodies.py",
    "diff/test_class_labels.py",
    "diff/test_match.py",
    "durability/",
    "index/test_search.py",
    "model/test_conformance.py",
    "model/test_part_limits.py",
    "model/test_text_forms.py",
    "reader/test_other_formats.py",
    "run/test_classical.py",
    "run/test_compare.py",
    "run/test_session.py",
    "server/test_archives.py",
    "server/test_jobs.py",
    "server/test_openapi.py",
    "server/test_reachable_limits.py",
    "server/test_reader_processes.py",
    "server/test_serve.py",
    "server/test_stalls.py",
    "server/test_webhooks.py",
    "server/test_webhooks_served.py",
    "store/test_s3_protocol.py",
    "test_compose.py",
    "test_docs.py",
    "test_packaging.py",
    "transfer/mlflow/test_real_mlflow.py",
    "transfer/pull/test_concurrent_pulls.py",
    "ui/test_crawl.py",
    "ui/test_demo.py",
    "ui/test_firefox.py",
    "ui/test_first_steps.py",
    "ui/test_pages.py",
    "ui/test_releasing.py",
    "ui/test_search_page.py",
    "ui/test_variants.py",
    "ui/test_version_page.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make quick`; see tests/support/quick.py")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if (
            SLOW_FIXTURES.intersection(item.fixturenames)
            or SLOW_PARAMETERS.intersection(value for value in parameters if isinstance(value, str))
            or item.nodeid.removeprefix("tests/").startswith(SLOW_PATHS)
        ):
            item.add_marker("slow")
