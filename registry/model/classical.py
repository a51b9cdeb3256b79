"""Classical models, such as forests and linear models, which keep what they learned in attributes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from registry.records.graph import Forest, Notice

if TYPE_CHECKING:
    from onnx import NodeProto

ML = "ai.onnx.ml."
_TREE_WEIGHTS = ("nodes_values", "base_values")
_SVM_WEIGHTS = ("support_vectors", "coefficients", "rho", "kernel_params")
WEIGHTS = {
    f"{ML}TreeEnsembleClassifier": (*_TREE_WEIGHTS, "class_weights"),
    f"{ML}TreeEnsembleRegressor": (*_TREE_WEIGHTS, "target_weights"),
    f"{ML}TreeEnsemble": ("nodes_splits", "leaf_weights"),
    f"{ML}LinearClassifier": ("coefficients", "intercepts"),
    f"{ML}LinearRegressor": ("coefficients", "intercepts"),
    f"{ML}SVMClassifier": (*_SVM_WEIGHTS, "prob_a", "prob_b"),
    f"{ML}SVMRegressor": _SVM_WEIGHTS,
    f"{ML}Scaler": ("offset", "scale"),
    f"{ML}Imputer": ("imputed_value_floats", "imputed_value_int64s"),
    "TfIdfVectorizer": ("weights",),
}
"""The attributes of each op that are its parameters."""
OUTDATED = Notice(
    "outdated",
    "Release 0.2.0 indexed it, and took the weights of its classical ops for part of the graph. Until you run "
    "`registry reindex --outdated`, they are not counted, and `same-graph:` does not link it with newer versions.",
)
CLASSICAL_TYPES = frozenset(op.rpartition(".")[2] for op in WEIGHTS)

THRESHOLDS = ("nodes_values", "nodes_splits")
"""An infinite threshold is no fault: it sends only missing values down one branch."""

_TREE_STRUCTURE = (
    "nodes_featureids",
    "nodes_modes",
    "nodes_truenodeids",
    "nodes_falsenodeids",
    "nodes_missing_value_tracks_true",
    "nodes_hitrates",
)
_TREE_IDS = (*_TREE_STRUCTURE, "nodes_treeids", "nodes_nodeids")
SET_MEMBERS = "membership_values"
"""TreeEnsemble's attribute in which a NaN ends each set, and so is no fault."""
STRUCTURE = {
    f"{ML}TreeEnsembleClassifier": (*_TREE_IDS, "class_treeids", "class_nodeids", "class_ids"),
    f"{ML}TreeEnsembleRegressor": (*_TREE_IDS, "target_treeids", "target_nodeids", "target_ids"),
    f"{ML}TreeEnsemble": (
        *_TREE_STRUCTURE,
        "tree_roots",
        "nodes_trueleafs",
        "nodes_falseleafs",
        "leaf_targetids",
        SET_MEMBERS,
    ),
    f"{ML}SVMClassifier": ("vectors_per_class",),
    f"{ML}SVMRegressor": ("n_supports",),
}
"""The attributes that say where each parameter applies. Training changes them too, but they are not counted."""


def plain_name(attribute_name: str) -> str:
    """Returns the name that an attribute shares with its double-precision form."""
    return attribute_name.removesuffix("_as_tensor")


def forest_of(nodes: "Iterable[tuple[str, NodeProto | None]]") -> Forest | None:
    """Counts the trees of these (op, node) pairs, and their branches and leaves. Returns None if there are none."""
    forest = Forest(0, 0)
    for op, node in nodes:
        if node is not None and op in STRUCTURE:
            lists = {attribute.name: attribute.ints for attribute in node.attribute}
            if op == f"{ML}TreeEnsemble":
                forest.trees += len(lists.get("tree_roots", ()))
                forest.nodes += len(lists.get("nodes_featureids", ())) + len(lists.get("leaf_targetids", ()))
            else:
                forest.trees += len(set(lists.get("nodes_treeids", ())))
                forest.nodes += len(lists.get("nodes_treeids", ()))
    return forest if forest.trees else None
