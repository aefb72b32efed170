"""The adapters of the tools that have a public way to leave out a pass, or have no passes."""

from __future__ import annotations

import tempfile
from importlib import import_module
from pathlib import Path

from .adapter import Broken
from .ort_passes import optimizer_passes
from .packages import ONNXSIM_STEPS
from .refusal_words import CONVERTER_LACKS
from .rewriter import RewriterAdapter, parsed
from .session_settings import OPTIMIZER_LEVELS

_FATAL = 4  # ONNX Runtime's number for the highest severity in its log


class Onnxsim(RewriterAdapter):
    module = "onnxsim"

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        steps = {f"skip_{name}": True for name in skipped if name in ONNXSIM_STEPS}
        passes = [name for name in skipped if name not in ONNXSIM_STEPS]
        simplified, _ = self.tool.simplify(parsed(model), skipped_optimizers=passes or None, **steps)
        return bytes(simplified.SerializeToString())

    def pass_names(self, model: bytes) -> list[str]:
        return [*self.tool.onnx_simplifier.C._list_optimizers(), *ONNXSIM_STEPS]  # those prepare the others


class Onnxslim(RewriterAdapter):
    module = "onnxslim"

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        # Each of the two lists ignores the other's names.
        slimmed = self.tool.slim(parsed(model), skip_optimizations=skipped, skip_fusion_patterns=skipped)
        return bytes(slimmed.SerializeToString())

    def pass_names(self, model: bytes) -> list[str]:
        patterns = import_module("onnxslim.core.pattern.registry").get_fusion_patterns()
        settings = getattr(import_module("onnxslim.core"), "OptimizationSettings", None)  # in newer releases
        steps = reversed(settings.keys() if settings else [])
        return [*patterns, *(name for name in steps if name != "graph_fusion")]  # that is all the patterns


class Onnxoptimizer(RewriterAdapter):
    module = "onnxoptimizer"

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        passes = [name for name in self.pass_names(model) if name not in skipped]
        return bytes(self.tool.optimize(parsed(model), passes).SerializeToString())

    def pass_names(self, model: bytes) -> list[str]:
        return list(self.tool.get_fuse_and_elimination_passes())


class VersionConverter(RewriterAdapter):
    module = "onnx.version_converter"

    def __init__(self, provider: str, options: dict[str, str]) -> None:
        super().__init__(provider, options)
        newest = import_module("onnx.defs").onnx_opset_version()
        opset = options.get("opset", str(newest))
        if opset not in map(str, range(1, newest + 1)):
            raise Broken(f"this onnx has no opset '{opset}'. Give {provider}:opset one from 1 to {newest}.")
        self._opset = int(opset)

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        return bytes(self.tool.convert_version(parsed(model), self._opset).SerializeToString())

    def is_refusal(self, error: BaseException) -> bool:
        """Its refusals and its bugs are both failed assertions, so only the words tell them apart."""
        return super().is_refusal(error) or bool(CONVERTER_LACKS.search(str(error)))


class SavedByOnnxRuntime(RewriterAdapter):
    module = "onnxruntime"
    _LEVEL = "extended"  # the next level writes layouts for one processor, which have no reference

    def versions(self) -> dict[str, str]:
        return {"onnxruntime": self.tool.__version__}

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        with tempfile.TemporaryDirectory(dir=self.options["scratch"]) as folder:
            path = Path(folder, "optimized.onnx")
            try:
                self._load(model, self._LEVEL, skipped, str(path))
            except Exception:
                self._decline_if_it_never_loads(model)
                raise
            saved = path.read_bytes()
        try:
            self._load(saved, "off", [])
        except Exception as error:
            self._decline_if_it_never_loads(model)
            raise SavedModelError(error) from None
        return saved

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, NotImplementedError)

    def pass_names(self, model: bytes) -> list[str]:
        return optimizer_passes(self.tool, model)

    def _decline_if_it_never_loads(self, model: bytes) -> None:
        """A model that does not load with the optimizer off shows nothing of the optimizer."""
        try:
            self._load(model, "off", [])
        except Exception as error:
            raise NotImplementedError(str(error)) from None

    def _load(self, model: bytes, level: str, skipped: list[str], save_to: str = "") -> None:
        options = self.tool.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL
        options.graph_optimization_level = getattr(self.tool.GraphOptimizationLevel, OPTIMIZER_LEVELS[level])
        options.optimized_model_filepath = save_to
        self.tool.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=0, disabled_optimizers=skipped
        )


class SavedModelError(Exception):
    """ONNX Runtime does not load the model that it has saved."""
