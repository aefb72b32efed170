"""Real models with ordinary inputs. Each is built once, by `recipes.py` or `exports.py`, into a cache."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.bench import harness

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ovcheck-bench")


class Maker(NamedTuple):
    """A module of recipes, with the name and the packages of the environment that it runs in."""

    module: str
    environment: str
    packages: tuple


RECIPES = Maker(
    "tests.bench.recipes",
    "models",
    (
        "huggingface_hub",
        "lightgbm",
        "onnx_ir",
        "onnxmltools",
        "pillow",
        "safetensors",
        "scikit-learn",
        "skl2onnx",
        "tokenizers>=1",
    ),
)
EXPORTS = Maker("tests.bench.exports", "exports", ("optimum-onnx", "pillow", "scikit-learn", "torch==2.13.0"))


class Files(NamedTuple):
    model: Path
    inputs: Path


def built(recipe, model, inputs, maker=RECIPES):
    files = Files(CACHE / model, CACHE / inputs)
    if not all(path.exists() for path in files):
        python = harness.environment(maker.environment, *maker.packages) / "python"
        CACHE.mkdir(parents=True, exist_ok=True)
        # An interrupted build must leave no half of a file in the cache.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            harness.run([python, "-m", maker.module, recipe, folder], codes=(0,), cwd=harness.ROOT)
            made = [path for path in Path(folder).iterdir() if path.is_file()]
            # The models go last, so that one which is there has its external data.
            for path in sorted(made, key=lambda path: path.suffix == ".onnx"):
                path.replace(CACHE / path.name)
    return files


def piper():
    """Text to speech, as shipped. The noise scales are 0, so its random nodes do not reach the output."""
    return built("piper", "piper.onnx", "piper.npz")


def flan_t5_encoder_float16():
    """Converted by `onnxruntime.transformers.float16`."""
    return built("flan_t5", "flan-t5-encoder-float16.onnx", "flan-t5.npz")


def flan_t5_encoder():
    """On a short task. `flan-t5.npz`, beside it, has a sentence that reaches far larger values."""
    return built("flan_t5", "flan-t5-encoder.onnx", "flan-t5-task.npz")


def minilm():
    return built("minilm", "minilm.onnx", "minilm.npz")


def minilm_128():
    """On 128 random tokens."""
    return built("minilm_tokens", minilm().model.name, "minilm-128.npz")


def minilm_qdq():
    """With every operator that ONNX Runtime can quantize in QDQ form."""
    return built("minilm", "minilm-qdq.onnx", "minilm.npz")


def minilm_float16():
    """Converted by `onnxruntime.transformers.float16`."""
    return built("minilm", "minilm-float16.onnx", "minilm.npz")


def minilm_optimized():
    """Fused by `onnxruntime.transformers.optimizer`."""
    return built("minilm", "minilm-optimized.onnx", "minilm.npz")


def minilm_4bit():
    """With MatMulNBits for each product that has a weight."""
    return built("minilm", "minilm-4bit.onnx", "minilm.npz")


def minilm_saved():
    """As a session saves it after its extended optimizations, with LayerNormalization at opset 11."""
    return built("minilm", "minilm-saved.onnx", "minilm.npz")


def whisper_encoder():
    """As shipped, on a sentence that Piper speaks."""
    return built("whisper", "whisper-encoder.onnx", "whisper.npz")


def distilgpt2_past():
    """One step of decoding, with the past state of a prompt."""
    return built("distilgpt2", "distilgpt2-past.onnx", "distilgpt2.npz")


def smollm2_4bit():
    """One step of decoding, in the form that onnxruntime-genai's builder gives for the CPU provider."""
    return built("smollm2", "smollm2-4bit.onnx", "smollm2.npz")


def large():
    """Seeded, with 5.4 GB of external data."""
    return built("large", "large.onnx", "large.npz")


def resnet18_qdq():
    return built("resnet18", "resnet18-qdq.onnx", "photo.npz")


def resnet18_qoperator():
    return built("resnet18", "resnet18-qoperator.onnx", "photo.npz")


def pipeline():
    """A scikit-learn pipeline, whose main nodes are of the domain `ai.onnx.ml`."""
    return built("pipeline", "pipeline.onnx", "pipeline.npz")


def text_pipeline():
    """A scikit-learn pipeline from strings to labels that are strings."""
    return built("text_pipeline", "text-pipeline.onnx", "text-pipeline.npz")


def lightgbm():
    """A classifier, with its ZipMap."""
    return built("boosted_trees", "lightgbm.onnx", "lightgbm.npz")


def kokoro():
    """Text to speech, as shipped, with an STFT whose signal has rank 2."""
    return built("kokoro", "kokoro.onnx", "kokoro.npz")


def distilbert_128():
    """On 128 random tokens."""
    return built("distilbert", "distilbert.onnx", "distilbert-128.npz", EXPORTS)


def dinov2():
    """It computes the size of its position embeddings from the size of the photo."""
    return built("dinov2", "dinov2.onnx", "dinov2.npz", EXPORTS)


def t5_first_step():
    """Optimum's merged decoder, which is one If, on the branch with no past state."""
    return built("t5_decoder", "t5-decoder-merged.onnx", "t5-first-step.npz", EXPORTS)


def t5_second_step():
    """The same decoder, on the branch with past state."""
    return built("t5_decoder", "t5-decoder-merged.onnx", "t5-second-step.npz", EXPORTS)
