import gc

import pytest

from registry.model.collector import collector_paused
from registry.model.dataflow import Node
from tests.support.models import mlp, save


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_found_even_after_an_error(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(KeyError), collector_paused():
            assert not gc.isenabled()
            raise KeyError
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_diff_frees_its_nodes_without_the_collector(registry, tmp_path):
    def nodes():
        return sum(type(item) is Node for item in gc.get_objects())

    old, new = (save(mlp(seed=seed), tmp_path / f"{seed}.onnx") for seed in range(2))
    with collector_paused():
        before = nodes()
        registry.diff(old, new)
        assert nodes() == before
