"""ONNX's Python evaluator, with our compiled trees."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import FunctionProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops.aionnxml import (
    op_tree_ensemble,
    op_tree_ensemble_classifier,
    op_tree_ensemble_regressor,
)

from ortboost import _native
from ortboost._passes.trees.nodes import read_tree_node, string_labels


class _CompiledTrees(OpRun):
    """Goes before ONNX's own class, which keeps the nodes that cannot be compiled at load.

    Those are the nodes whose meaning is in dispute, and those that take attributes from a caller.
    """

    _forest: _native.Model | None = None

    def _load_attributes(self) -> None:
        if not any(attribute.ref_attr_name for attribute in self.onnx_node.attribute):
            verdict = read_tree_node(self.onnx_node)
            self._forest = None if verdict.outcome == _native.Outcome.LEFT else verdict.model
        if self._forest is None:
            super()._load_attributes()
            return
        # The base class would make a Python object of every number in the forest.
        self.has_linked_attribute = False
        self.attributes_names_ = set()
        self._predictors: dict[np.dtype[Any], _native.Predictor] = {}
        names = [label.decode() for label in string_labels(self.onnx_node)]
        self._labels = np.array(names) if names else None

    def _run(self, *inputs: Any, **attributes: Any) -> Any:
        if self._forest is None:
            return super()._run(*inputs, **attributes)  # type: ignore[safe-super, no-untyped-call]
        return self._predict(self._forest, np.atleast_2d(inputs[0]))

    def _predict(self, forest: _native.Model, x: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if x.dtype not in self._predictors:
            input_type = helper.np_dtype_to_tensor_dtype(x.dtype)
            self._predictors[x.dtype] = _native.Predictor(
                forest, input_type, threads=os.cpu_count() or 1
            )
        labels = np.empty(len(x), np.int64) if forest.labels else None
        is_double = labels is None and x.dtype == np.float64  # As in ONNX's own classes.
        scores = np.empty((len(x), forest.score_columns), np.float64 if is_double else np.float32)
        self._predictors[x.dtype].run(x, scores, labels)
        if labels is None:
            return (scores,)
        return (labels if self._labels is None else self._labels[labels]), scores


class TreeEnsembleRegressor(_CompiledTrees, op_tree_ensemble_regressor.TreeEnsembleRegressor):
    pass


class TreeEnsembleClassifier(_CompiledTrees, op_tree_ensemble_classifier.TreeEnsembleClassifier):
    pass


class TreeEnsemble(_CompiledTrees, op_tree_ensemble.TreeEnsemble):
    pass


class CReferenceEvaluator(ReferenceEvaluator):
    """`onnx.reference.ReferenceEvaluator`, with the tree operators run by ortboost's kernels.

    It takes the arguments of its base class. A class in `new_ops` wins over ours of that name.
    """

    def __init__(
        self,
        proto: Any,
        opsets: dict[str, int] | None = None,
        functions: list[ReferenceEvaluator | FunctionProto] | None = None,
        verbose: int = 0,
        new_ops: list[type[OpRun]] | None = None,
        **kwargs: Any,
    ) -> None:
        operators = [*(new_ops or ()), *self.default_ops()]
        super().__init__(proto, opsets, functions, verbose, operators, **kwargs)

    @staticmethod
    def default_ops() -> list[type[OpRun]]:
        """Return the operators that are compiled."""
        return [TreeEnsembleRegressor, TreeEnsembleClassifier, TreeEnsemble]
