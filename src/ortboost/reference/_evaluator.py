"""ONNX's Python evaluator, with a NumPy version of each of our operators."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from onnx import FunctionProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from ortboost._errors import OrtboostError
from ortboost._operators.catalog import SPECS
from ortboost._operators.spec import OperatorSpec
from ortboost.reference import _elementwise, _placement, _trees

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_elementwise.FUNCTIONS,
    **_placement.FUNCTIONS,
    **_trees.FUNCTIONS,
}
# The kernels require these attributes, but yaourt's evaluator does not.
_DEFAULTS = {"by": 0.0, "side": "left"}


class _Operator(OpRun):
    spec: ClassVar[OperatorSpec]

    def _run(self, *inputs: Any, **given: Any) -> tuple[Any, ...]:
        # The base class adds None for each attribute of a standard operator of the same name.
        given = {name: value for name, value in given.items() if value is not None}
        attributes = self.spec.resolve_attributes(_DEFAULTS | given)
        if self.spec.name.startswith("TreeEnsemble"):
            attributes = given | attributes  # Their specs list only what differs from ai.onnx.ml.
        try:
            with np.errstate(all="ignore"):
                results = _FUNCTIONS[self.spec.name](*inputs, **attributes)
        except (OrtboostError, ValueError, IndexError) as error:
            raise OrtboostError(f"{self.spec.name}: {error}") from error
        return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))


def _operator_class(spec: OperatorSpec, domain: str) -> type[OpRun]:
    return type(spec.name, (_Operator,), {"spec": spec, "op_domain": domain})


class ExtendedReferenceEvaluator(ReferenceEvaluator):
    """`onnx.reference.ReferenceEvaluator`, with every ortboost operator in each of its domains.

    It takes the arguments of its base class, and a class in `new_ops` wins over ours of that name.
    It needs ONNX Runtime and compiled code only for converted or folded forests.
    """

    default_ops: ClassVar[list[type[OpRun]]] = [
        _operator_class(spec, domain) for spec in SPECS for domain in spec.domains
    ]

    def __init__(
        self,
        proto: Any,
        opsets: dict[str, int] | None = None,
        functions: list[ReferenceEvaluator | FunctionProto] | None = None,
        verbose: int = 0,
        new_ops: list[type[OpRun]] | None = None,
        **kwargs: Any,
    ) -> None:
        operators = self.filter_ops(proto, [*(new_ops or ()), *self.default_ops], opsets)
        super().__init__(proto, opsets, functions, verbose, operators, **kwargs)

    @staticmethod
    def filter_ops(
        proto: Any, new_ops: Sequence[type[OpRun]], opsets: Mapping[str, int] | None
    ) -> list[type[OpRun]]:
        """Of the classes named `Op_<n>`, keep the newest that the opset allows, named `Op`."""
        if opsets is None:
            opsets = {entry.domain: entry.version for entry in getattr(proto, "opset_import", ())}
        plain = []
        newest: dict[tuple[str, str], tuple[int, type[OpRun]]] = {}
        for operator in new_ops:
            if not (match := re.fullmatch(r"(.+)_(\d+)", operator.__name__)):
                plain.append(operator)
                continue
            key, version = (operator.op_domain, match[1]), int(match[2])
            if newest.get(key, (-1,))[0] < version <= opsets.get(operator.op_domain, 1):
                newest[key] = version, operator
        # The base class takes the first of a name, so these come before our own.
        return [*(type(name, (base,), {}) for (_, name), (_, base) in newest.items()), *plain]

    def run(self, output_names: Any, feed_inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in the base class. Given only a list of inputs, in order, return every output."""
        if feed_inputs is None:
            feed_inputs = kwargs.pop("feeds", None)
        if feed_inputs is None:
            if len(output_names) > len(self.input_names):
                raise OrtboostError(
                    f"the model has {len(self.input_names)} inputs, not {len(output_names)}"
                )
            output_names, feed_inputs = (
                None,
                dict(zip(self.input_names, output_names, strict=False)),
            )
        return super().run(output_names, feed_inputs, *args, **kwargs)
