"""Makes those files of `real_models.py` that Optimum exports: `exports RECIPE FOLDER`.

Optimum needs older Hugging Face libraries than `recipes.py` does, so it has an environment of its own.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from optimum.exporters.onnx import main_export
from PIL import Image
from sklearn import datasets
from transformers import AutoImageProcessor, AutoTokenizer


def export(repository, task, folder):
    """Returns a new folder inside `folder`, which is removed with it."""
    exported = Path(tempfile.mkdtemp(dir=folder))
    main_export(repository, exported, task=task, do_validation=False)
    return exported


def outputs_of(path, feeds):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def t5_decoder(folder):
    """By Google (Apache-2.0). The first step of a translation takes one branch, and the second the other."""
    repository = "google-t5/t5-small"
    exported = export(repository, "text2text-generation-with-past", folder)
    model = (exported / "decoder_model_merged.onnx").rename(folder / "t5-decoder-merged.onnx")
    tokenizer = AutoTokenizer.from_pretrained(repository)
    task = dict(tokenizer("translate English to German: The house is wonderful.", return_tensors="np"))
    encoded = outputs_of(exported / "encoder_model.onnx", task)["last_hidden_state"]
    source = {"encoder_attention_mask": task["attention_mask"], "encoder_hidden_states": encoded}

    ports = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).get_inputs()
    states = [port for port in ports if port.name.startswith("past_key_values")]
    empty = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in states}
    start = np.int64([[tokenizer.pad_token_id]])
    first = {**source, **empty, "input_ids": start, "use_cache_branch": np.array([False])}
    results = outputs_of(model, first)
    word = results["logits"].argmax(axis=-1)
    past = {name: results[name.replace("past_key_values", "present")] for name in empty}
    second = {**source, **past, "input_ids": word, "use_cache_branch": np.array([True])}
    answer = tokenizer.decode([word.item(), outputs_of(model, second)["logits"].argmax()])
    if answer != "Das Haus":
        raise RuntimeError(f"{model.name} begins its translation with {answer!r}")
    np.savez(folder / "t5-first-step.npz", **first)
    np.savez(folder / "t5-second-step.npz", **second)


def distilbert(folder):
    """By Hugging Face (Apache-2.0)."""
    repository = "distilbert/distilbert-base-uncased"
    (export(repository, "feature-extraction", folder) / "model.onnx").rename(folder / "distilbert.onnx")
    ids = np.random.default_rng(0).integers(len(AutoTokenizer.from_pretrained(repository)), size=(1, 128))
    np.savez(folder / "distilbert-128.npz", input_ids=ids, attention_mask=np.ones_like(ids))


def dinov2(folder):
    """By Meta (Apache-2.0). The photo is one of scikit-learn's samples (CC BY 2.0)."""
    repository = "facebook/dinov2-small"
    (export(repository, "feature-extraction", folder) / "model.onnx").rename(folder / "dinov2.onnx")
    photo = Image.fromarray(datasets.load_sample_image("china.jpg"))
    prepare = AutoImageProcessor.from_pretrained(repository, use_fast=False)
    np.savez(folder / "dinov2.npz", **prepare(photo, return_tensors="np"))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
