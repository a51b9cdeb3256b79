import numpy as np
import pytest
from onnx import TensorProto, helper

from registry.diff.interface import compare_interface
from registry.records.errors import RegistryError
from tests.model.building import metadata_of
from tests.support.classical import ML, model_of

FLOAT, STRING = TensorProto.FLOAT, TensorProto.STRING
MAPS = helper.make_sequence_type_proto(helper.make_map_type_proto(STRING, helper.make_tensor_type_proto(FLOAT, [])))


def classifier(labels):
    weights = {"coefficients": [1.0] * 4 * len(labels), "classlabels_strings": list(labels)}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["best", "scores"], domain=ML, **weights),
        helper.make_node("Identity", ["best"], ["label"]),
        helper.make_node("ZipMap", ["scores"], ["map"], domain=ML, classlabels_strings=list(labels)),
    ]
    return model_of(nodes, {"label": STRING, "scores": FLOAT, "map": MAPS})


def looked_up(labels):
    nodes = [
        helper.make_node("Softmax", ["x"], ["scores"]),
        helper.make_node("ArgMax", ["scores"], ["best"], axis=1),
        helper.make_node("ArrayFeatureExtractor", ["classes", "best"], ["label"], domain=ML),
    ]
    return model_of(nodes, {"label": STRING, "scores": FLOAT}, {"classes": np.array(list(labels), object)})


def encoded(labels, source="ArgMax"):
    table = {"keys_int64s": range(len(labels)), "values_strings": list(labels)}
    nodes = [
        helper.make_node(source, ["x"], ["best"]),
        helper.make_node("LabelEncoder", ["best"], ["label"], domain=ML, **table),
    ]
    return model_of(nodes, {"label": STRING})


MANY = [f"{number:04}" for number in range(1500)]


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        (classifier("abc"), classifier("abc"), {}),
        (classifier("abc"), classifier("abd"), {"label": True, "scores": True, "map": True}),
        (classifier("abc"), classifier("cba"), {"scores": True}),
        (classifier("abc"), classifier("abcd"), {"label": True, "scores": False, "map": False}),
        (classifier("bcd"), classifier("abcd"), {"label": True, "scores": True, "map": False}),
        (classifier(MANY), classifier([*MANY[:-1], "z"]), {"label": True, "scores": True, "map": True}),
        (looked_up("abcd"), looked_up("abce"), {"label": True, "scores": True}),
        (looked_up("abcd"), looked_up("bacd"), {"scores": True}),
        (encoded("abcd"), encoded("abce"), {"label": True}),
        (encoded("abcd", "Identity"), encoded("abce", "Identity"), {}),
    ],
)
def test_which_changes_of_labels_break_callers(old, new, breaks):
    changes, _ = compare_interface(metadata_of(old), metadata_of(new))
    assert {change.name: change.breaking for change in changes} == breaks


def test_the_index_knows_the_labels(remote):
    remote.push(classifier("ab"), name="pets", alias="production")
    pushed = remote.push(classifier("ac"), name="pets")
    assert pushed.summary.startswith("breaks callers (output label: it no longer has the class 'b', and now has 'c')")
    assert [labels.first for labels in remote.show("pets:2").graphs[0].labels] == [["a", "c"]] * 3
    with pytest.raises(RegistryError, match="no longer has the class 'b'"):
        remote.set_alias("pets:2", "production", fail_on="breaking")
