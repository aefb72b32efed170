"""The tools that rewrite models, one record each. Light to import."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, ONNXSIM_STEPS

_WORKER = Path(__file__).with_name("worker")


@dataclass(frozen=True)
class Rewriter:
    name: str  # as --provider takes it
    title: str
    adapter: str  # FILE:CLASS of a worker.rewriter.RewriterAdapter
    repository: str  # that takes its bug reports
    # For scripts: Python that sets `rewritten` from `model`. It may name an option in braces.
    source: str
    packages: tuple[str, ...]  # whose versions decide what it does
    installs: str = ""  # the package that its name stands for in an --env
    options: tuple[tuple[str, str], ...] = ()  # each with its default, as Python
    workaround: Callable[[list[str]], str] = lambda passes: ""  # Python that runs it without these
    folding_pass: str = ""  # computes constants with a runtime, whose faults it then passes on
    folds_with: tuple[str, ...] = ()  # that runtime is the first of these providers that its environment has
    for_onnxruntime: bool = False  # its models may hold what only ONNX Runtime knows


def _onnxsim_without(passes: list[str]) -> str:
    keywords = [f"skip_{name}=True" for name in passes if name in ONNXSIM_STEPS]
    if others := [name for name in passes if name not in ONNXSIM_STEPS]:
        keywords.append(f"skipped_optimizers={others}")
    return f"onnxsim.simplify(model, {', '.join(keywords)})"


def _onnxslim_without(passes: list[str]) -> str:
    steps = [name for name in passes if name.islower()]  # its patterns are named as classes are
    patterns = [name for name in passes if name not in steps]
    lists = {"skip_optimizations": steps, "skip_fusion_patterns": patterns}
    keywords = [f"{keyword}={names}" for keyword, names in lists.items() if names]
    return f"onnxslim.slim(model, {', '.join(keywords)})"


def _onnxoptimizer_without(passes: list[str]) -> str:
    kept = f"[name for name in onnxoptimizer.get_fuse_and_elimination_passes() if name not in {passes}]"
    return f"onnxoptimizer.optimize(model, {kept})"


REWRITERS = [
    Rewriter(
        "onnxsim",
        "onnxsim",
        f"{_WORKER / 'rewriting_tools.py'}:Onnxsim",
        "https://github.com/onnxsim/onnxsim",
        "import onnxsim\nrewritten, _ = onnxsim.simplify(model)",
        packages=("onnxsim", "onnx", *ONNXRUNTIME_BUILDS),
        installs="onnxsim",
        workaround=_onnxsim_without,
        folding_pass="constant_folding",
        folds_with=("cpu", "reference"),
    ),
    Rewriter(
        "onnxslim",
        "onnxslim",
        f"{_WORKER / 'rewriting_tools.py'}:Onnxslim",
        "https://github.com/inisis/OnnxSlim",
        "import onnxslim\nrewritten = onnxslim.slim(model)",
        packages=("onnxslim", "onnx", *ONNXRUNTIME_BUILDS),
        installs="onnxslim",
        workaround=_onnxslim_without,
        folding_pass="constant_folding",
        folds_with=("cpu",),
    ),
    Rewriter(
        "onnxscript",
        "onnxscript's optimizer",
        f"{_WORKER / 'onnxscript_optimizer.py'}:Onnxscript",
        "https://github.com/microsoft/onnxscript",
        "import onnxscript.optimizer\nrewritten = onnxscript.optimizer.optimize(model)",
        packages=("onnxscript", "onnx-ir", "onnx"),
        installs="onnxscript",
        folding_pass="FoldConstantsPass",
        folds_with=("reference",),
    ),
    Rewriter(
        "onnxoptimizer",
        "onnxoptimizer",
        f"{_WORKER / 'rewriting_tools.py'}:Onnxoptimizer",
        "https://github.com/onnx/optimizer",
        "import onnxoptimizer\nrewritten = onnxoptimizer.optimize(model)",
        packages=("onnxoptimizer", "onnx"),
        installs="onnxoptimizer",
        workaround=_onnxoptimizer_without,
    ),
    Rewriter(
        "version-converter",
        "onnx.version_converter",
        f"{_WORKER / 'rewriting_tools.py'}:VersionConverter",
        "https://github.com/onnx/onnx",
        "rewritten = onnx.version_converter.convert_version(model, {opset})",
        packages=("onnx",),
        installs="onnx",
        options=(("opset", "onnx.defs.onnx_opset_version()"),),
    ),
    Rewriter(
        "ort-optimized",
        "ONNX Runtime's saved optimized model",
        f"{_WORKER / 'rewriting_tools.py'}:SavedByOnnxRuntime",
        "https://github.com/microsoft/onnxruntime",
        "import onnxruntime, tempfile\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        "    saving = onnxruntime.SessionOptions()\n"
        "    saving.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED\n"
        '    saving.optimized_model_filepath = folder + "/optimized.onnx"\n'
        '    onnxruntime.InferenceSession(model.SerializeToString(), saving, ["CPUExecutionProvider"])\n'
        "    rewritten = onnx.load(saving.optimized_model_filepath)",
        packages=ONNXRUNTIME_BUILDS,
        installs="onnxruntime",
        workaround=lambda passes: f"ort.InferenceSession(model, options, disabled_optimizers={passes})",
        folding_pass="ConstantFolding",
        folds_with=("cpu",),
        for_onnxruntime=True,
    ),
]
