"""The tree operators in NumPy: readers of the stored forest and of onnx-extended's attributes."""

import struct
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ortboost._errors import OrtboostError
from ortboost.reference._forest import Aggregate, Array, Forest, Head, Mode, Transform
from ortboost.reference._oracle import run_node, run_on_oracle
from ortboost.reference._placement import unpack

_MARKER = b"ORTBTREE"
_PREAMBLE = struct.Struct("<8sII")
_MISSING_IS_TRUE = 8


class _Reader:
    """Takes the fields of docs/reference/forest-format.md off the front of a stored forest."""

    def __init__(self, body: bytes) -> None:
        self.rest = memoryview(body)

    def fields(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def integers(self) -> Array:
        return self._array("u", (1, 2, 4, 8)).astype(np.int64)

    def reals(self) -> Array:
        return self._array("f", (4, 8))

    def _array(self, kind: str, widths: tuple[int, ...]) -> Array:
        length, width = self.fields("<IB")
        if width not in widths:
            raise OrtboostError(f"the stored forest has an array of width {width}")
        return np.frombuffer(self._take(length * width), f"<{kind}{width}")

    def _take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise OrtboostError("the stored forest is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken


def _decode(stored: bytes) -> Forest:
    """Read a forest of format 1."""
    if len(stored) < _PREAMBLE.size or not stored.startswith(_MARKER):
        raise OrtboostError("the stored forest does not start with ortboost's marker")
    _, _, checksum = _PREAMBLE.unpack_from(stored)
    if checksum != zlib.crc32(body := stored[_PREAMBLE.size :]):
        raise OrtboostError("the stored forest is damaged: its checksum does not match")

    reader = _Reader(body)
    _, aggregate, transform, head, targets = reader.fields("<4BI")
    base_values = reader.reals()
    labels, roots, features, tests = (reader.integers() for _ in range(4))
    thresholds = reader.reals()
    if_true, if_false, set_sizes = (reader.integers() for _ in range(3))
    members = np.split(reader.reals(), np.cumsum(set_sizes))
    modes = tests % _MISSING_IS_TRUE
    return Forest(
        roots=roots,
        features=features,
        modes=modes,
        missing_is_true=tests >= _MISSING_IS_TRUE,
        thresholds=thresholds,
        if_true=if_true,
        if_false=if_false,
        sets=dict(zip(np.flatnonzero(modes == Mode.MEMBER).tolist(), members[:-1], strict=True)),
        vote_counts=reader.integers(),
        vote_targets=reader.integers(),
        vote_weights=reader.reals(),
        targets=targets,
        base_values=base_values,
        labels=labels,
        aggregate=Aggregate(aggregate),
        transform=Transform(transform),
        head=Head(head),
    )


def _run_stored(
    score_type: type[np.floating[Any]], x: Array, stored: Array, **_: Any
) -> tuple[Array, ...]:
    content = stored.tobytes()
    if len(content) >= _PREAMBLE.size and _PREAMBLE.unpack_from(content)[1] != 1:
        return run_on_oracle("Forest", score_type, stored, x)
    return _decode(content).predict(x[None] if x.ndim == 1 else x, score_type)


def _reals(attributes: Mapping[str, Any], name: str) -> Array:
    values = attributes.get(name, attributes.get(f"{name}_as_tensor", ()))
    return np.asarray(values, np.float32).ravel()


def _read_attributes(attributes: Mapping[str, Any], is_classifier: bool) -> Forest:
    """Every node gets a place among both the splits and the leaves, which spares renumbering."""

    def integers(name: str) -> Array:
        return np.asarray(attributes.get(name, ()), np.int64)

    words = [word.removeprefix("BRANCH_") for word in attributes["nodes_modes"].split(",")]
    is_leaf = np.isin(words, ("LEAF", "F"))
    trees = integers("nodes_treeids")
    keys = zip(trees.tolist(), integers("nodes_nodeids").tolist(), strict=True)
    places = {key: place for place, key in enumerate(keys)}
    nodes = 2 * np.arange(len(trees)) + is_leaf

    def find(trees: Array, ids: Array) -> Array:
        return np.array(
            [places[key] for key in zip(trees.tolist(), ids.tolist(), strict=True)], int
        )

    def children(name: str) -> Array:
        return np.asarray(
            nodes[find(trees, np.where(is_leaf, integers("nodes_nodeids"), integers(name)))]
        )

    prefix = "class" if is_classifier else "target"
    voters = find(integers(f"{prefix}_treeids"), integers(f"{prefix}_nodeids"))
    order = np.flatnonzero(is_leaf[voters])
    order = order[np.argsort(voters[order], kind="stable")]
    targets, weights = (
        integers(f"{prefix}_ids")[order],
        _reals(attributes, f"{prefix}_weights")[order],
    )

    labels = integers("classlabels_int64s")
    count = len(labels) if is_classifier else int(attributes.get("n_targets", 1))
    head = Head.ARGMAX if is_classifier else Head.REGRESSION
    transform = Transform[attributes.get("post_transform", "NONE")]
    base_values = _reals(attributes, "base_values")
    if is_classifier and count == 2 and len(set(targets.tolist())) < 2:
        is_share = transform == Transform.NONE and (weights >= 0).all()
        head = Head.PROBABILITY if is_share else Head.MARGIN
        count, targets, base_values = 1, np.zeros_like(targets), base_values[:1]
    if count == 1 and head != Head.ARGMAX:
        applied = (Transform.PROBIT, Transform.LOGISTIC) if is_classifier else (Transform.PROBIT,)
        transform = transform if transform in applied else Transform.NONE
    tracks_missing = integers("nodes_missing_value_tracks_true") == 1
    return Forest(
        roots=nodes[np.sort(np.unique(trees, return_index=True)[1])],
        features=np.where(is_leaf, 0, integers("nodes_featureids")),
        modes=np.array([0 if leaf else Mode[w] for w, leaf in zip(words, is_leaf, strict=True)]),
        missing_is_true=tracks_missing if tracks_missing.size else np.zeros_like(is_leaf),
        thresholds=_reals(attributes, "nodes_values"),
        if_true=children("nodes_truenodeids"),
        if_false=children("nodes_falsenodeids"),
        sets={},
        vote_counts=np.bincount(voters[order], minlength=len(trees)),
        vote_targets=targets,
        vote_weights=weights,
        targets=count,
        base_values=np.pad(base_values, (0, count - len(base_values))),
        labels=labels,
        aggregate=Aggregate[attributes.get("aggregate_function", "SUM")],
        transform=transform,
        head=head,
    )


def _run_listed(
    is_classifier: bool, is_sparse: bool, x: Array, **attributes: Any
) -> tuple[Array, ...]:
    try:
        forest = _read_attributes(attributes, is_classifier)
    except KeyError as error:
        raise OrtboostError(f"the attributes name {error}, which does not exist") from error
    return forest.predict(unpack(x, absent=np.nan) if is_sparse else x, np.float32)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ForestRegressor": partial(_run_stored, np.float32),
    "ForestClassifier": partial(_run_stored, np.float32),
    "ForestRegressorDouble": partial(_run_stored, np.float64),
    "ForestClassifierDouble": partial(_run_stored, np.float64),
    "TableRegressor": partial(run_on_oracle, "Table", np.float32),
    "TableClassifier": partial(run_on_oracle, "Table", np.float32),
    "TableRegressorDouble": partial(run_on_oracle, "Table", np.float64),
    "TableClassifierDouble": partial(run_on_oracle, "Table", np.float64),
    # These have no second implementation, so they run on their own kernels.
    "TableShapValues": partial(run_node, "TableShapValues", ["values"]),
    "TableShapValuesDouble": partial(run_node, "TableShapValuesDouble", ["values"]),
    "TableLeaves": partial(run_node, "TableLeaves", ["leaves"]),
    "TreeEnsembleRegressor": partial(_run_listed, False, False),
    "TreeEnsembleClassifier": partial(_run_listed, True, False),
    "TreeEnsembleRegressorSparse": partial(_run_listed, False, True),
    "TreeEnsembleClassifierSparse": partial(_run_listed, True, True),
}
