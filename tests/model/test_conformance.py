import warnings

from onnx.backend.test.case.node import collect_testcases

from tests.model.building import metadata_of
from tests.model.oracle import assert_agrees


def test_metadata_of_every_conformance_model_agrees_with_numpy():
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        cases = collect_testcases(None)
    assert len(cases) > 2000
    for case in cases:
        try:
            assert_agrees(metadata_of(case.model), case.model)
        except Exception as error:
            error.add_note(case.name)
            raise
