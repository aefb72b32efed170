"""Places names where one opset of an operator wants them, and chooses the inputs' dtypes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from onnx import AttributeProto, defs

from ovcheck.errors import suggest
from ovcheck.ir import onnxruntime_schemas, schemas
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import attribute_type, schema_at
from ovcheck.numerics import DType
from ovcheck.operators import Array, dtypes
from ovcheck.operators.registry import operator

_Option = defs.OpSchema.FormalParameterOption
_MOST_OUTPUTS = 1024  # of one node, so that a mistyped number does not build a huge model
_STRINGS = "tensor(string)"
_SCALAR = re.compile(r"^(\(optional\) )?(a )?(scalar|0-D)|must be a scalar", re.IGNORECASE)


class NotInSchema(Exception):
    """This opset of the operator does not take that. The message says what it does take."""


@dataclass(frozen=True)
class Signature:
    """One operator's inputs, attributes and outputs at one opset."""

    op: str
    opset: int

    @cached_property
    def schema(self) -> defs.OpSchema:
        schema = schema_at(self.op, self.opset)
        assert schema is not None
        return schema

    @cached_property
    def formals(self) -> list[defs.OpSchema.FormalParameter]:
        return list(self.schema.inputs)

    @cached_property
    def attribute_types(self) -> dict[str, int]:
        return {name: attribute_type(attribute) for name, attribute in self.schema.attributes.items()}

    @property
    def _title(self) -> str:
        return f"{self.op} at opset {self.opset}"

    def formal(self, position: int) -> defs.OpSchema.FormalParameter:
        """The schema's input at that position. The last one stands for all that follow it."""
        return self.formals[min(position, len(self.formals) - 1)]

    def input_name(self, position: int) -> str:
        formal = self.formal(position)
        if formal.option == _Option.Variadic:
            return f"{formal.name.removesuffix('_0')}_{position - len(self.formals) + 1}"
        return str(formal.name)

    def locate(self, key: str | int, kind: str) -> str | int:
        """An attribute's name or an input's position, for an attribute or input as it was written."""
        variadic = bool(self.formals) and self.formals[-1].option == _Option.Variadic
        if isinstance(key, int):
            if key < len(self.formals) or variadic:
                return key
            latest = schemas.schema_history(self.op)[-1].inputs
            if key >= len(latest):
                raise NotInSchema(f"{self._title} takes at most {len(self.formals)} inputs. Remove this one.")
            key = latest[key].name
        inputs: dict[str, str | int] = {formal.name: position for position, formal in enumerate(self.formals)}
        if variadic and (number := key.rpartition("_")[2]).isdecimal():
            position = len(self.formals) - 1 + int(number)
            inputs[self.input_name(position)] = position
        attributes: dict[str, str | int] = {name: name for name in self.attribute_types}
        choices = inputs if kind == "input" else attributes
        places = attributes | inputs if kind == "input" else inputs | attributes
        renamed = operator(self.op).spec.renamed
        spellings = [key, *renamed] if key.lower() in renamed else [key]
        for spelling in spellings:
            if spelling in places:
                return places[spelling]
            for name, place in places.items():
                if name.lower() == spelling.lower():
                    return place
        if kind == "input" and (position := self._position_in_other_opsets(key)) < len(self.formals):
            return position
        raise NotInSchema(f"{self._title} has no {kind} '{key}'. {self._hint_for_unknown_name(key, choices)}")

    def _position_in_other_opsets(self, key: str) -> int:
        """The position of the input that another opset calls `key`, or the number of inputs if none does."""
        for other in schemas.schema_history(self.op):
            if len(other.inputs) == len(self.formals):
                for position, formal in enumerate(other.inputs):
                    if formal.name.lower() == key.lower():
                        return position
        return len(self.formals)

    def _hint_for_unknown_name(self, key: str, choices: Mapping[str, Any]) -> str:
        namesake = f"{onnxruntime_schemas.DOMAIN}.{self.op}"
        for other in (*schemas.schema_history(self.op), *schemas.schema_history(namesake)):
            names = (*other.attributes, *(item.name for item in other.inputs))
            if key.lower() in map(str.lower, names):
                if schemas.qualified(other.domain, other.name) == namesake:
                    return f"ONNX Runtime's own {self.op} has it: write 'op: {namesake}', or remove it."
                return f"Opset {other.since_version} has it: change the opset, or remove it."
        return suggest(key, choices)

    def require(self, positions: Sequence[int], attributes: Sequence[str]) -> None:
        """Raises NotInSchema unless these input positions and attributes are all that a call needs."""
        for position, formal in enumerate(self.formals):
            if position not in positions and formal.option != _Option.Optional:
                raise NotInSchema(f"{self._title} needs the input '{formal.name}'. Add it under 'inputs'.")
        for position in range(len(self.formals), max(positions, default=0)):
            if position not in positions:  # runtimes crash on such a model
                raise NotInSchema(f"{self._title} cannot skip '{self.input_name(position)}'. Close the gap.")
        for name, attribute in self.schema.attributes.items():
            if attribute.required and name not in attributes:
                raise NotInSchema(f"{self._title} needs the attribute '{name}'. Add it under 'attributes'.")

    def input_dtype(self, position: int, variant: DType, chosen: Mapping[int, DType]) -> DType:
        """The dtype of the input at that position.

        It is the input's entry in `chosen`, or else that of an input with the same type variable. Failing
        both, it is `variant` if the schema allows that.
        """
        formal = self.formal(position)
        allowed = schemas.allowed_dtypes(formal)
        if _STRINGS in formal.types:
            allowed.append(dtypes.STRING)
        if not allowed:
            raise NotInSchema(f"the input '{formal.name}' is not a tensor. Use 'graph' instead of 'op'.")
        shared = [dtype for other, dtype in chosen.items() if self.formal(other).type_str == formal.type_str]
        if position in chosen or shared:
            dtype = chosen[position] if position in chosen else shared[0]
            if dtype not in allowed:
                names = ", ".join(map(dtypes.name_of, allowed))
                fault = f"'{formal.name}' of {self._title} cannot be {dtypes.name_of(dtype)}"
                raise NotInSchema(f"{fault}. Choose from: {names}.")
            return dtype
        preferred = (variant, dtypes.FLOAT32, dtypes.INT64, dtypes.UINT8, allowed[0])
        return next(dtype for dtype in preferred if dtype in allowed)

    def is_scalar(self, position: int) -> bool:
        """Whether the schema's description calls the input a scalar."""
        return bool(_SCALAR.search(self.formal(position).description))

    def takes_scalar(self, position: int) -> bool:
        """Whether the schema or the record calls the input a scalar."""
        return self.is_scalar(position) or self.formal(position).name in operator(self.op).spec.scalar_inputs

    def constant_by_default(self, position: int) -> bool:
        return self.formal(position).name in operator(self.op).spec.constant_inputs

    def choice(self, name: str, value: Any) -> Any:
        """An attribute's value in the spec's letter case. Raises NotInSchema for an unknown value.

        ONNX's checker lets a typo through, to be blamed on a provider.
        """
        choices = operator(self.op).spec.choices.get(name, ())
        for choice in choices:
            if choice.lower() == value.lower():
                return choice
        if choices:
            raise NotInSchema(f"'{value}' is not a value of {name}. {suggest(value, choices)}")
        return value

    def attribute_as_input(self, position: int, tensor: Array) -> Array:
        """An attribute's value as the input at that position. For a list input, a number becomes a vector."""
        listed = self.constant_by_default(position) and not self.takes_scalar(position)
        return np.atleast_1d(tensor) if listed else tensor

    def input_as_attribute(self, name: str, tensor: Array) -> Any:
        values = dtypes.widen(tensor).astype(np.float64) if dtypes.is_float(tensor.dtype) else tensor
        if self.attribute_types[name] in (AttributeProto.INTS, AttributeProto.FLOATS):
            return values.reshape(-1).tolist()
        if tensor.size != 1:
            raise NotInSchema(f"'{name}' is an attribute of {self._title}, so it takes one number.")
        return values.item()

    def default_outputs(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> list[str] | None:
        """The outputs that these inputs and attributes need. None unless an optional one is among them."""
        needed = operator(self.op).spec.needed_outputs
        further = needed(inputs, attributes) if needed else ()
        return [self.schema.outputs[0].name, *further] if further else None

    def outputs(
        self, wanted: Sequence[str] | int | None, attributes: Mapping[str, Any], parts: int
    ) -> list[str]:
        """The node's output names, with an empty one for each that is skipped. Raises NotInSchema.

        `wanted` has their names or their number. `parts` is the number that the inputs of a Split imply.
        """
        formals = list(self.schema.outputs)
        if formals[-1].option == _Option.Variadic:
            return self._variadic_outputs(wanted, attributes.get("num_outputs") or parts)
        by_lower = {formal.name.lower(): formal.name for formal in formals}
        if isinstance(wanted, int):
            if wanted > len(formals):
                raise NotInSchema(f"{self._title} has only {len(formals)} outputs.")
            wanted = [formal.name for formal in formals[:wanted]]
        for name in wanted or ():
            if name.lower() not in by_lower:
                raise NotInSchema(f"{self._title} has no output '{name}'. {suggest(name, by_lower.values())}")
        chosen = {name.lower() for name in wanted or [formals[0].name]}
        names = [f.name if f.option != _Option.Optional or f.name.lower() in chosen else "" for f in formals]
        while not names[-1]:
            names.pop()
        return names

    def _variadic_outputs(self, wanted: Sequence[str] | int | None, implied: int) -> list[str]:
        count = wanted if isinstance(wanted, int) else len(wanted or ()) or implied
        if not 0 < count <= _MOST_OUTPUTS or (isinstance(wanted, Sequence) and not all(wanted)):
            fix = f"'outputs' to name from 1 to {_MOST_OUTPUTS:,} results, as in [a, b]"
            raise NotInSchema(f"{self._title} needs {fix}.")
        if isinstance(wanted, Sequence):
            return list(wanted)
        return [f"output_{index}" for index in range(count)]


def case_dtypes(schema: defs.OpSchema) -> list[DType]:
    """What a case's `dtype` may be: the numeric types of its variants, and strings if an input takes them."""
    if not any(_STRINGS in formal.types for formal in schema.inputs):
        return schemas.variant_dtypes(schema)
    takes_numbers = any(map(schemas.allowed_dtypes, schema.inputs))
    return [*schemas.variant_dtypes(schema), dtypes.STRING] if takes_numbers else [dtypes.STRING]


def scan_dtypes(signature: Signature) -> list[DType]:
    """The dtypes in which an operator can be probed, with its main dtype first."""
    if operator(signature.op).probed_on_strings:
        return case_dtypes(signature.schema)
    return schemas.variant_dtypes(signature.schema)


def fixes_shape(node: Node, position: int) -> bool:
    """Whether the node's input at that position fixes an output's shape."""
    formals = node.formal_inputs
    return (
        bool(formals) and formals[min(position, len(formals) - 1)] in operator(node.op).spec.constant_inputs
    )


def shape_inputs(node: Node) -> list[str]:
    """The names of the inputs that fix a shape."""
    return [name for position, name in enumerate(node.inputs) if fixes_shape(node, position)]


def index_inputs(node: Node) -> list[str]:
    """The names of the inputs after the first that can only be indices or sizes."""
    formals = node.schema.inputs[1:] if node.schema else []
    pairs = zip(node.inputs[1:], formals, strict=False)
    return [name for name, formal in pairs if formal.types <= {"tensor(int32)", "tensor(int64)"}]


def setting_inputs(node: Node) -> list[str]:
    """The names of the inputs that are indices or sizes."""
    return list(filter(None, [*index_inputs(node), *shape_inputs(node)]))
