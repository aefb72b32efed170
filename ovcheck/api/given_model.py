"""A model as a caller gives it: the path of a file, or a ModelProto. Light to import."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ovcheck.api.arguments import Arguments
from ovcheck.errors import SourceLocation

if TYPE_CHECKING:
    import onnx

    from ovcheck.ir.graph import Graph
    from ovcheck.ir.load import UncheckedModel


class GivenModel(NamedTuple):
    path: Path  # for a ModelProto, only what reports and errors call it
    proto: onnx.ModelProto | None = None

    def load(self) -> Graph:
        """The model as a checked graph. Raises InputError."""
        from ovcheck.ir.load import load_model, load_proto

        place = SourceLocation(str(self.path))
        if self.proto is None:
            return load_model(self.path, place)
        return load_proto(self.proto, place)

    def read(self) -> UncheckedModel:
        """An unchecked copy of the model, and the folder of any weights that it does not hold."""
        from ovcheck.ir.load import read_model, read_proto

        place = SourceLocation(str(self.path))
        if self.proto is None:
            return read_model(self.path, place, mapped=True)
        return read_proto(self.proto, place)


def given_model(arguments: Arguments, name: str, label: str) -> GivenModel:
    """The model under that keyword. A ModelProto goes by `label`."""
    value = arguments.unchecked(name)
    onnx = sys.modules.get("onnx")  # whoever has a ModelProto has imported it
    if onnx and isinstance(value, onnx.ModelProto):
        return GivenModel(Path(label), value)
    if not isinstance(value, str | os.PathLike):
        raise arguments.refusal(name, "a path or an onnx.ModelProto", value)
    return GivenModel(arguments.path(name))
