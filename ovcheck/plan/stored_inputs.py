"""Reads a model's inputs from the files that a user names, and says which input each value is for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ovcheck.errors import SourceLocation
from ovcheck.ir.container_types import is_container_port
from ovcheck.ir.tensor_files import read_container, read_iterations, read_tensors

_ITERATION_DIGITS = 10  # Polygraphy pads the number in a file's name to this width


class GivenValue(NamedTuple):
    name: str  # of the input
    values: Any
    place: SourceLocation


@dataclass
class StoredInputs:
    ports: Mapping[str, onnx.ValueInfoProto]
    needed: Sequence[str]  # the inputs that have no default
    needs: str  # the sentence with which errors end
    from_python: bool

    def sets(self, sources: Sequence[str | Mapping[str, Any]]) -> list[list[GivenValue]]:
        """The values by set, of which there is at least one.

        A dict is a set of its own. A file or an iteration that gives an input again starts another set.
        """
        sets: list[list[GivenValue]] = []
        open_set: list[GivenValue] | None = None  # the set that a further file may add to
        for source in sources:
            if not isinstance(source, str):
                sets.append(_from_dict(source))
                open_set = None
                continue
            for given in self._read(source):
                if open_set is None or {item.name for item in given} & {item.name for item in open_set}:
                    open_set = []
                    sets.append(open_set)
                open_set += given
        return sets or [[]]

    def _read(self, text: str) -> Iterator[list[GivenValue]]:
        """What one FILE, NAME=FILE or folder gives: once, or for each of Polygraphy's iterations."""
        place = SourceLocation(f"inputs={text!r}" if self.from_python else f"--input {text}")
        name = self._name_before_file(text, place)
        path = Path(text.removeprefix(f"{name}=") if name else text).expanduser()
        iterations: Sequence[Mapping[str, Any]]
        if json_files := _polygraphy_files(path):
            iterations = [arrays for file in json_files for arrays in read_iterations(file, place)]
        elif path.is_dir() and not name:
            yield list(self._read_data_set(path, place))
            return
        else:
            only_input = self.needed[0] if len(self.needed) == 1 else ""
            iterations = [self._read_values(path, name or only_input, place)]
        for number, stored in enumerate(iterations, 1):
            where = SourceLocation(f"{place}, iteration {number}") if len(iterations) > 1 else place
            if name:
                yield [GivenValue(name, _named_values(stored, name, where), where)]
            else:
                yield list(self._by_input(stored, text, where))

    def _read_values(self, path: Path, name: str, place: SourceLocation) -> Mapping[str, Any]:
        """A file's values by their stored names. Only the input's type tells what a .pb file holds."""
        if path.suffix.lower() == ".pb" and name in self.ports and is_container_port(self.ports[name]):
            return {name: read_container(path, self.ports[name].type, place)}
        return read_tensors(path, place)

    def _by_input(self, stored: Mapping[str, Any], text: str, place: SourceLocation) -> Iterator[GivenValue]:
        for stored_name, values in stored.items():
            if input_name := self._input_for(stored_name, len(stored)):
                yield GivenValue(input_name, values, place)
            elif not stored_name:
                example = f"inputs='NAME={text}'" if self.from_python else f"--input NAME={text}"
                raise place.error(f"say which input it is, as in {example}. {self.needs}")
            elif not stored.keys() >= set(self.needed):
                # Only in a file that has all the inputs is an extra tensor taken for a label or an output.
                raise place.error(f"the model has no input '{stored_name}'. {self.needs}")

    def _name_before_file(self, text: str, place: SourceLocation) -> str:
        """The NAME of NAME=FILE, or "" for a bare path. Names and paths may both hold an equals sign."""
        names = [name for name in self.ports if text.startswith(f"{name}=")]
        if names:
            return max(names, key=len)
        unknown = text.rpartition("=")[0]
        if unknown and not Path(text).exists():
            raise place.error(f"the model has no input '{unknown}'. {self.needs}")
        return ""

    def _input_for(self, stored_name: str, tensors_in_file: int) -> str | None:
        """The input that a tensor is for: by its name, as the only one, or by numpy's arr_0 and so on."""
        if stored_name in self.ports:
            return stored_name
        if len(self.needed) == tensors_in_file == 1:
            return self.needed[0]
        numbered = re.fullmatch(r"arr_(\d+)", stored_name)
        if numbered and int(numbered[1]) < len(self.needed):
            return self.needed[int(numbered[1])]
        return None

    def _read_data_set(self, folder: Path, place: SourceLocation) -> Iterator[GivenValue]:
        """Reads input_0.pb, input_1.pb and so on: by a stored name that the model has, or by number."""
        numbered = {}
        for path in folder.iterdir():
            if match := re.fullmatch(r"input_(\d+)\.pb", path.name):
                numbered[int(match[1])] = path
        if not numbered:
            raise place.error(
                "the folder has no input_0.pb. Name one test_data_set folder, a folder from Polygraphy's "
                "--save-inputs, or a file."
            )
        for number, path in sorted(numbered.items()):
            by_number = self.needed[number] if number < len(self.needed) else ""
            ((name, values),) = self._read_values(path, by_number, place).items()
            if name not in self.ports:
                name = by_number or name or path.stem
            yield GivenValue(name, values, SourceLocation(str(path)))


def _from_dict(arrays: Mapping[str, Any]) -> list[GivenValue]:
    return [GivenValue(name, values, SourceLocation(f"inputs[{name!r}]")) for name, values in arrays.items()]


def _polygraphy_files(path: Path) -> list[Path]:
    """The JSON files that the path stands for: itself, or a folder's numbered file for each iteration."""
    if path.is_dir():
        return sorted(path.glob(f"{'[0-9]' * _ITERATION_DIGITS}.json"))
    return [path] if path.suffix.lower() == ".json" else []


def _named_values(stored: Mapping[str, Any], name: str, place: SourceLocation) -> Any:
    """The file's values of that name, or else its only ones."""
    if name in stored:
        return stored[name]
    if len(stored) != 1:
        raise place.error(f"the file holds {', '.join(stored) or 'nothing'}. Name one array '{name}'.")
    (values,) = stored.values()
    return values
