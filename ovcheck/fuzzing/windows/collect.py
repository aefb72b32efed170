"""Reads the files and folders that `--from` names, one model at a time, and collects their windows."""

import itertools
import os
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck import input_files
from ovcheck.errors import InputError, SourceLocation, one_line, own_failure
from ovcheck.fuzzing.windows.cutting import Cutter, likeness
from ovcheck.fuzzing.windows.reading import ReadModel
from ovcheck.fuzzing.windows.window import ModelWindow, make_window
from ovcheck.ir.load import load_model
from ovcheck.ir.node import Node
from ovcheck.operators.registry import operator
from ovcheck.results.coverage import PassedOverFile
from ovcheck.text import counted, listed

# Of one model. A minute's run can vary each some dozen times, and reading takes seconds.
_MOST_WINDOWS = 400
_MOST_IN_ALL = 10_000  # each job holds them all, and ten minutes can vary each only a few times


def model_files(path: Path) -> list[Path]:
    """The file itself, or the .onnx files at any depth of a folder. Raises InputError if there is none."""
    if not os.path.isdir(path):  # noqa: PTH112 - never raises
        return [path]
    files: list[Path] = []
    # A folder that cannot be listed counts as a file, so that the report says why it was passed over.
    for parent, folders, names in os.walk(path, onerror=lambda error: files.append(Path(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files.extend(Path(parent, name) for name in names if name.lower().endswith(".onnx"))
    if not files:
        raise SourceLocation(str(path)).error("the folder has no .onnx file. Name a model, or its folder.")
    return sorted(files)


@dataclass
class Collector:
    """The windows that have each named operator, and no excluded one."""

    named: Sequence[str]
    excluded: Collection[str]
    # By their likeness. None stands for windows of which no valid graph could be made.
    windows: dict[str, ModelWindow | None] = field(default_factory=dict)
    models: list[list[str]] = field(default_factory=list)  # for each, the likenesses of its windows
    passed_over: list[PassedOverFile] = field(default_factory=list)

    def read(self, paths: Sequence[Path], progress: Callable[[float], None]) -> None:
        """Raises InputError if a path gives no window. `progress` is told the share that is done."""
        for op in self.named:
            if operator(op).is_classical:
                raise InputError(
                    f"fuzz: no window has an operator of classical models or of text, such as {op}. "
                    "Fuzz it without --from."
                )
        files = {path: model_files(path) for path in paths}
        every = sorted(itertools.chain.from_iterable(files.values()))
        input_files.record(*every)
        errors: dict[str, InputError | None] = {}  # by the real path, so that a file is read once
        for done, file in enumerate(every):
            progress(done / len(every))
            if os.path.realpath(file) not in errors:
                error = errors[os.path.realpath(file)] = self._add_file(file)
                if error and file in files:
                    raise error
        for path, its_files in files.items():
            if all(errors[os.path.realpath(file)] for file in its_files):
                first = one_line(errors[os.path.realpath(its_files[0])] or InputError())
                count = counted(len(its_files), "file")
                raise SourceLocation(str(path)).error(f"no window came from its {count}, such as {first}")

    def _add_file(self, file: Path) -> InputError | None:
        """Adds the file's windows. If it has none, notes why, and returns that as an error."""
        place = SourceLocation(str(file))
        try:
            self.models.append(self._cut_file(file, place))
        except InputError as error:
            reason = str(error.mistakes[0])
        except Exception as error:  # it costs only this file
            reason = own_failure(" to cut it", error)
        else:
            return None
        reason = reason.removeprefix(f"{file}:").strip()
        self.passed_over.append(PassedOverFile(str(file), reason))
        return place.error(reason)

    def _cut_file(self, file: Path, place: SourceLocation) -> list[str]:
        """The likenesses of the model's windows. Raises InputError if it has none."""
        if os.path.exists(file) and not (file.is_file() or file.is_dir()):  # noqa: PTH110 - never raises
            raise place.error("it is no regular file. Name an .onnx file.")  # reading a pipe would not end
        if len(self.windows) >= _MOST_IN_ALL:
            raise place.error(f"earlier files gave {_MOST_IN_ALL:,} windows. Fuzz it in a run of its own.")
        graph = load_model(file, place)
        try:
            model = ReadModel(graph)
            cutter = Cutter(model, self.excluded)
            found = self._cut(model, cutter)
        finally:
            if graph.folder:
                graph.folder.close()
        if found:
            return found
        if self.named:
            raise place.error(f"it has no window with {listed(self.named)}. Name other operators or models.")
        why = "its nodes make no small graph with defined, ordinary results"
        if not cutter.nodes:
            why = "it has no valid node that can be fuzzed"
            if self.excluded:
                why += " and is not excluded"
        raise place.error(f"it gives no window, as {why}. Try 'ovcheck model' on it.")

    def _cut(self, model: ReadModel, cutter: Cutter) -> list[str]:
        found: dict[str, None] = {}
        covered: set[Node] = set()
        # A node that no larger window could be made of comes alone.
        lone_nodes = ([node] for node in cutter.nodes if node not in covered)
        for nodes in itertools.chain(cutter.windows(), lone_nodes):
            if not {node.op for node in nodes}.issuperset(self.named):
                continue
            key = likeness(model, nodes)
            if key not in self.windows:
                self.windows[key] = make_window(model, nodes, random.Random(key))
            if self.windows[key]:
                found[key] = None
                covered.update(nodes)
            if len(found) == _MOST_WINDOWS:
                break
        return list(found)
