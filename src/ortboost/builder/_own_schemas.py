"""ortboost's operators, described as ONNX describes its own.

The schemas are not registered with ONNX, which would change what its checker accepts for the
whole process.
"""

from onnx import FunctionProto, NodeProto, TensorProto, helper
from onnx.defs import OpSchema

from ortboost._operators.catalog import decompose, find_spec
from ortboost._operators.spec import Attribute, OperatorSpec, Parameter

_OPTIONS = {
    "required": OpSchema.FormalParameterOption.Single,
    "optional": OpSchema.FormalParameterOption.Optional,
    "variadic": OpSchema.FormalParameterOption.Variadic,
}
# The first opset that can express every decomposition.
_DECOMPOSITION_OPSET = 18


def schema_of(spec: OperatorSpec, domain: str) -> OpSchema:
    every_type = [value for value in TensorProto.DataType.values() if value]
    constraints = {"T": spec.types, "any": every_type}
    used = {parameter.type for parameter in (*spec.inputs, *spec.outputs)}
    return OpSchema(
        spec.name,
        domain,
        1,
        spec.description,
        inputs=[_formal_parameter(parameter) for parameter in spec.inputs],
        outputs=[_formal_parameter(parameter) for parameter in spec.outputs],
        type_constraints=[
            (name, [_type_string(element_type) for element_type in types], "")
            for name, types in constraints.items()
            if name in used
        ],
        attributes=[_attribute(attribute) for attribute in spec.attributes],
    )


def function_of(node: NodeProto) -> FunctionProto | None:
    """Return standard nodes with the shapes of `node`, if it is ours and there are such nodes.

    They compute in float32, whatever the node's type T.
    """
    spec = find_spec(node.domain, node.op_type)
    if spec is None or spec.decomposition is None:
        return None
    call = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
    call.input.extend(f"in{index}" for index, name in enumerate(node.input) if name)
    call.output.extend(f"out{index}" for index in range(len(node.output)))
    body = decompose(call, opset=_DECOMPOSITION_OPSET)
    opsets = [helper.make_opsetid("", _DECOMPOSITION_OPSET)]
    return helper.make_function(call.domain, call.op_type, call.input, call.output, body, opsets)


def _type_string(element_type: int) -> str:
    return f"tensor({TensorProto.DataType.Name(element_type).lower()})"


def _formal_parameter(parameter: Parameter) -> OpSchema.FormalParameter:
    return OpSchema.FormalParameter(
        parameter.name,
        parameter.type if isinstance(parameter.type, str) else _type_string(parameter.type),
        parameter.description,
        param_option=_OPTIONS[parameter.presence],
        is_homogeneous=parameter.type != "any",
    )


def _attribute(attribute: Attribute) -> OpSchema.Attribute:
    if attribute.default is None:
        kind = OpSchema.AttrType(attribute.type)  # type: ignore[call-arg]
        return OpSchema.Attribute(
            attribute.name, kind, attribute.description, required=attribute.required
        )
    default = helper.make_attribute(attribute.name, attribute.default)
    return OpSchema.Attribute(attribute.name, default, attribute.description)
