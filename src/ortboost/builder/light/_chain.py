"""What a chain of calls passes through: a graph, one of its values (`Var`) or several (`Vars`)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, ValueInfoProto

from ortboost.builder._catalog import BY_NAME
from ortboost.builder._faults import suggestion
from ortboost.builder._help import documentation
from ortboost.builder._values import (
    SCALARS,
    Array,
    ElementType,
    array_of_type,
    is_floating,
    tensor_of,
)
from ortboost.builder.light._calls import Method
from ortboost.builder.light._methods import OperatorMethods
from ortboost.builder.light._named_graph import NamedGraph, ProtoType, Shape, Variable

Item: TypeAlias = "Var | str | Array | float | np.number[Any] | np.bool_"


class OnnxGraph(NamedGraph):
    """A graph under construction. A call that raises leaves it as it was.

    Args:
        opset: The version of the main domain. The default is the one before onnx's newest or, if
            the installed ONNX Runtime cannot load that, the newest that it can.
        opsets: The version of each further domain. `""` is the main one.
        ir_version: The default is the oldest that the opsets allow.
        proto_type: Whether `to_onnx` returns a model or a graph.
    """

    def vin(
        self, name: str, elem_type: ElementType | TypeProto = TensorProto.FLOAT, shape: Shape = None
    ) -> "Var":
        """Declare an input, and return its variable."""
        declared = self.make_input(name, elem_type, shape).type.tensor_type.elem_type
        return Var(self, name, declared or None, None if shape is None else tuple(shape))

    def cst(self, value: Array, name: str | None = None) -> "Var":
        """Add an initializer, and return its variable."""
        return self.get_var(self.make_constant(value, name).name)

    def get_var(self, name: str) -> "Var":
        """Return the variable called `name`, which may belong to an enclosing graph."""
        name = self.true_name(name)
        described = self._names.get(self._core.first_name(name))
        if isinstance(described, TensorProto):
            return Var(self, name, described.data_type, tuple(described.dims))
        if isinstance(described, ValueInfoProto):
            return Var(self, name, described.type.tensor_type.elem_type or None)
        return Var(self, name)


def start(
    opset: int | None = None,
    opsets: Mapping[str, int] | None = None,
    ir_version: int | None = None,
) -> OnnxGraph:
    """Start a model. The arguments are those of `OnnxGraph`."""
    return OnnxGraph(opset, opsets, ir_version)


def g() -> OnnxGraph:
    """Start a subgraph, for If, Loop or Scan. Its `to_onnx` returns a `GraphProto`."""
    return OnnxGraph(proto_type=ProtoType.GRAPH)


class BaseVar(OperatorMethods):
    """What `Var` and `Vars` share."""

    def __init__(self, parent: OnnxGraph) -> None:
        if not isinstance(parent, OnnxGraph):
            raise TypeError(f"the parent must be an OnnxGraph, not {type(parent).__name__}")
        self.parent = parent

    if not TYPE_CHECKING:  # A type checker that saw this would accept every misspelling.

        def __getattr__(self, name: str) -> Any:
            hint = "" if name.startswith("_") else suggestion(name, dir(self))
            raise AttributeError(f"{type(self).__name__} has no operator or member {name!r}{hint}")

    def _repr_svg_(self) -> str | None:
        return self.parent._repr_svg_()

    def vin(
        self, name: str, elem_type: ElementType | TypeProto = TensorProto.FLOAT, shape: Shape = None
    ) -> "Var":
        """Declare another input of the graph, and return its variable."""
        return self.parent.vin(name, elem_type, shape)

    def cst(self, value: Array, name: str | None = None) -> "Var":
        """Add an initializer to the graph, and return its variable."""
        return self.parent.cst(value, name)

    def v(self, name: str) -> "Var":
        """Return the graph's variable called `name`."""
        return self.parent.get_var(name)

    def vout(
        self, elem_type: ElementType | TypeProto = TensorProto.FLOAT, shape: Shape = None
    ) -> Self:
        """Declare the variable, or each one, an output. The type is never inferred."""
        for variable in self._variables():
            self.parent._require_known(variable.name, ValueError)
        for variable in self._variables():
            self.parent.make_output(variable.name, elem_type, shape)
        return self

    def to_onnx(self) -> Any:
        """Return the whole graph, as `OnnxGraph.to_onnx` does."""
        return self.parent.to_onnx()

    def make_node(
        self,
        op_type: str,
        *inputs: Any,
        domain: str = "",
        n_outputs: int = 1,
        output_names: Sequence[str] | None = None,
        **attributes: Any,
    ) -> Any:
        """Add a node on `inputs` alone. Return a `Var`, or `Vars` for several outputs."""
        node = self.parent.make_node(
            op_type,
            *inputs,
            domain=domain,
            n_outputs=n_outputs,
            output_names=output_names,
            **attributes,
        )
        return self._results(node)

    @overload
    def bring(self, variable: Item, /) -> "Var": ...
    @overload
    def bring(self, *vars: Item) -> "Vars": ...
    def bring(self, *vars: Item) -> "Var | Vars":
        """Go on with other variables, given as such, by name, or as new constants."""
        brought = Vars(self.parent, *vars)
        return brought[0] if len(brought) == 1 else brought

    def left_bring(self, *vars: Item) -> "Vars":
        """Go on with `vars`, followed by the receiver."""
        return Vars(self.parent, *vars, *self._variables())

    def right_bring(self, *vars: Item) -> "Vars":
        """Go on with the receiver, followed by `vars`."""
        return Vars(self.parent, *self._variables(), *vars)

    def _variables(self) -> list["Var"]:
        raise NotImplementedError

    def _results(self, node: NodeProto) -> "Var | Vars":
        results = [Var(self.parent, name) for name in node.output[:]]
        return results[0] if len(results) == 1 else Vars(self.parent, *results)


def _binary(op_type: str, *, reflected: bool = False) -> Callable[["Var", Item], "Var"]:
    def method(self: "Var", other: Item) -> "Var":
        operand: object = other
        if isinstance(other, SCALARS):
            operand = array_of_type(other, self._actual_type())
        elif isinstance(other, str):
            operand = self.v(other)
        elif not isinstance(other, Var | np.ndarray):
            return NotImplemented
        operands = (operand, self) if reflected else (self, operand)
        return Var(self.parent, self.parent.make_node(op_type, *operands).output[0])

    return method


class Var(BaseVar, Variable):
    """A value of a graph. Each ONNX operator is a method, and Python's operators work too.

    A number beside it takes its type: `x + 1.0` and `1 - x` are right for any `x`.

    Attributes:
        elem_type: The declared type. That of a node's result is not inferred, and reads float32.
        shape: The declared shape, if any.
    """

    parent: OnnxGraph
    # Makes `array + x` come to us, rather than NumPy adding `x` to each element.
    __array_ufunc__ = None

    def __init__(
        self,
        parent: OnnxGraph,
        name: str,
        elem_type: int | None = TensorProto.FLOAT,
        shape: Shape = None,
    ) -> None:
        super().__init__(parent)
        self._name = name
        self.elem_type = elem_type
        self.shape = shape

    def __str__(self) -> str:
        parts = (self.name, self.elem_type, None if self.shape is None else list(self.shape))
        return ":".join(str(part) for part in parts if part is not None)

    def __repr__(self) -> str:
        return f"Var({self.name!r})"

    def rename(self, new_name: str) -> Self:
        self.parent.rename(self.name, new_name)
        return self

    def to(self, to: ElementType) -> "Var":
        """Cast to an ONNX element type or a NumPy type."""
        return Var(self.parent, self.parent.make_node("Cast", self, to=to).output[0])

    astype = to

    def reshape(self, new_shape: "Sequence[int] | Array | Var | str") -> "Var":
        shape: object = new_shape
        if isinstance(new_shape, tuple | list):
            shape = array_of_type(new_shape, TensorProto.INT64)
        elif isinstance(new_shape, str):
            shape = self.v(new_shape)
        return Var(self.parent, self.parent.make_node("Reshape", self, shape).output[0])

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __mod__, __rmod__ = _binary("Mod"), _binary("Mod", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __eq__ = _binary("Equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: Item) -> "Var":  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else equal._unary("Not")

    def __neg__(self) -> "Var":
        return self._unary("Neg")

    def __abs__(self) -> "Var":
        return self._unary("Abs")

    def _unary(self, op_type: str) -> "Var":
        return Var(self.parent, self.parent.make_node(op_type, self).output[0])

    def _variables(self) -> list["Var"]:
        return [self]


class Vars(BaseVar):
    """Several values of a graph, which are the inputs of the next operator.

    An item is a variable, a name, or an array or number that becomes a constant. A Python float
    takes the type of the first floating-point variable among the items.
    """

    def __init__(self, parent: OnnxGraph, *vars: Item) -> None:
        super().__init__(parent)
        items = [parent.get_var(item) if isinstance(item, str) else item for item in vars]
        checked = [item if isinstance(item, Var) else _tensor(item, items) for item in items]
        self.vars_ = [
            item if isinstance(item, Var) else parent.get_var(parent._add_constant(item).name)
            for item in checked
        ]

    def __len__(self) -> int:
        return len(self.vars_)

    def __getitem__(self, index: int) -> Var:
        return self.vars_[index]

    def __iter__(self) -> Iterator[Var]:
        return iter(self.vars_)

    def __repr__(self) -> str:
        return f"Vars({', '.join(map(repr, self.vars_))})"

    def rename(self, *new_names: str) -> Self:
        if len(new_names) != len(self):
            raise ValueError(f"{len(self)} variables need as many names, not {len(new_names)}")
        self.parent._rename_all([variable.name for variable in self], new_names)
        return self

    def _check_nin(self, n: int) -> Self:
        if len(self) != n:
            raise RuntimeError(f"expected {n} variables, not {len(self)}")
        return self

    def _variables(self) -> list[Var]:
        return list(self.vars_)


def _tensor(value: object, neighbours: Sequence[object]) -> TensorProto:
    if not isinstance(value, (np.ndarray, *SCALARS)):
        raise TypeError(f"expected a variable, a name, an array or a number, not {value!r:.60}")
    if type(value) is float:
        types = (item._actual_type() for item in neighbours if isinstance(item, Var))
        value = array_of_type(value, next(filter(is_floating, types), TensorProto.DOUBLE))
    return tensor_of(np.asarray(value))


def _operator_method(method: Method) -> Callable[..., Any]:
    def function(self: BaseVar, *values: Any, **keywords: Any) -> Any:
        return self._results(method.add_node(self.parent, self._variables(), values, keywords))

    function.__name__ = method.operator.name
    function.__qualname__ = f"Var.{method.operator.name}"
    function.__doc__ = documentation(method.operator.newest)
    function.__signature__ = method.signature()  # type: ignore[attr-defined]
    return function


for _name, _operator in BY_NAME.items():
    setattr(OperatorMethods, _name, _operator_method(Method(_operator)))
