"""A case as it was written. Its numbers stay text until a variant gives them a dtype."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.casefile.saved_fault import SavedFault
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import DType

SOURCES = ("value", "sweep", "points", "random", "file")
# Holds the top-level shape, sweep and pattern among the inputs.
SHORTHAND_KEY = -1


def name_or_position(key: str | int) -> str | int:
    """The input that a key of `Case.inputs` stands for. The shorthand is about the first."""
    return 0 if key == SHORTHAND_KEY else key


@dataclass(frozen=True)
class InputSpec:
    place: SourceLocation
    source: str  # one of SOURCES
    fields: Mapping[str, YamlNode]  # the source, and shape, pattern, at or value beside it
    dtype: DType | None = None
    constant: bool | None = None
    mistakes: tuple[InputError, ...] = ()  # in its keys


@dataclass(frozen=True)
class Case:
    name: str
    place: SourceLocation
    fields: Mapping[str, YamlNode]  # every key as written, for messages and late reading
    op: str = ""
    graphs: tuple[Graph, ...] = ()  # instead of an op: one for each opset
    opsets: tuple[int, ...] = ()
    dtypes: tuple[DType, ...] = ()
    inputs: Mapping[str | int, InputSpec] = field(default_factory=dict)  # by name or position
    zipped: bool = False
    tolerance: Tolerance | None = None
    session_options: tuple[tuple[str, str], ...] = ()  # each a key and a value
    description: str = ""
    link: str = ""
    fault: SavedFault | None = None  # that it was saved for, unless it has been edited since
    timed: bool = False  # its op or graph is then read later, once for each size
    larger: bool = False  # it is a timing case above its smallest size, whose reference may take long
    mistakes: tuple[InputError, ...] = ()  # found so far; planning raises them with those that it finds
    warnings: tuple[str, ...] = ()
    # By key, the mistake that leaves it unknown. A check that needs the key is then left out.
    unread: Mapping[str, InputError] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return Path(self.place.file).parent

    def place_of(self, *keys: str) -> SourceLocation:
        """Where the first of these keys that is present stands, or else the case itself."""
        for key in keys:
            if key in self.fields:
                return self.fields[key].place
        return self.place

    def unread_among(self, *keys: str) -> list[InputError]:
        """The mistakes that leave any of these keys unknown."""
        return [self.unread[key.lower()] for key in keys if key.lower() in self.unread]

    def section(self, key: str) -> Mapping[str, YamlNode]:
        return self.fields[key].mapping() if key in self.fields else {}
