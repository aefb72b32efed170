"""Makes the files of `real_models.py`, in the environment that it names: `recipes RECIPE FOLDER`."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, preprocessing
from sklearn.pipeline import make_pipeline
from tokenizers import Tokenizer

from tests.bench import architectures

SENTENCES = (
    "The train to the coast leaves at nine, and the tickets are cheaper if you buy them the day before.",
    "She planted tomatoes and beans along the south wall of the garden.",
    "How do I reset the password of my account?",
    "Heavy rain is expected in the north this weekend, with strong winds on Sunday.",
)
# "The train leaves at nine.", in the phonemes that Piper's voices read.
PHONEMES = "ðə tɹˈeɪn lˈiːvz æt nˈaɪn."  # noqa: RUF001


def download(repository, name, sha256=None):
    path = Path(hf_hub_download(repository, name))
    if sha256 and hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise RuntimeError(f"{name} of {repository} is not the file that the bench was written for")
    return path


def tokenized(repository):
    tokenizer = Tokenizer.from_file(str(download(repository, "tokenizer.json")))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    rows = [np.int64([encode(sentence).ids]) for sentence in SENTENCES]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in rows]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def piper(folder):
    """By the Rhasspy project (MIT), trained on LJ Speech (public domain)."""
    repository, name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    sha256 = "6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22"
    shutil.copyfile(download(repository, name, sha256), folder / "piper.onnx")
    id_of = json.loads(download(repository, f"{name}.json").read_bytes())["phoneme_id_map"]
    ids = [number for symbol in "_".join(f"^{PHONEMES}$") for number in id_of[symbol]]
    noise, length, duration_noise = 0, 1, 0
    np.savez(
        folder / "piper.npz",
        input=np.int64([ids]),
        input_lengths=np.int64([len(ids)]),
        scales=np.float32([noise, length, duration_noise]),
    )


def flan_t5(folder):
    """By Google (Apache-2.0)."""
    repository = "google/flan-t5-small"
    config = json.loads(download(repository, "config.json").read_bytes())
    sha256 = "495fa51e204676f1a857a9fc13c4c89f3f5ba9f480b898cebca02add25e6d749"
    weights = load_file(download(repository, "model.safetensors", sha256))
    model = architectures.t5_encoder(weights, config)
    onnx.save(model, folder / "flan-t5-encoder.onnx")
    onnx.save(convert_float_to_float16(model, keep_io_types=True), folder / "flan-t5-encoder-float16.onnx")
    np.savez(folder / "flan-t5.npz", **tokenized(repository)[0])


def minilm(folder):
    """By Sentence Transformers (Apache-2.0), converted to ONNX by Xenova."""
    repository = "Xenova/all-MiniLM-L6-v2"
    sha256 = "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
    model = shutil.copyfile(download(repository, "onnx/model.onnx", sha256), folder / "minilm.onnx")
    feeds = [{**feed, "token_type_ids": np.zeros_like(feed["input_ids"])} for feed in tokenized(repository)]
    quantization.quantize_static(model, folder / "minilm-qdq.onnx", Calibration(feeds))
    np.savez(folder / "minilm.npz", **feeds[0])


def photo(pixels, config):
    """Resized as floats. With 8-bit pixels there are too few distinct values to meet a rounding tie."""
    size, planes = config["input_size"][1:], np.float32(pixels).transpose(2, 0, 1) / 255
    resized = np.float32([ImageOps.fit(Image.fromarray(p), size, Image.Resampling.BICUBIC) for p in planes])
    mean, std = (np.float32(config[key])[:, None, None] for key in ("mean", "std"))
    return {"image": ((resized.clip(0, 1) - mean) / std)[None]}


def resnet18(folder):
    """By Ross Wightman (Apache-2.0). The photos are scikit-learn's samples (CC BY 2.0)."""
    repository = "timm/resnet18.a1_in1k"
    config = json.loads(download(repository, "config.json").read_bytes())["pretrained_cfg"]
    sha256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
    weights = load_file(download(repository, "model.safetensors", sha256))
    model = folder / "resnet18.onnx"
    onnx.save(architectures.resnet18(weights), model)
    feeds = [photo(datasets.load_sample_image(name), config) for name in ("china.jpg", "flower.jpg")]
    quantization.quantize_static(model, folder / "resnet18-qdq.onnx", Calibration(feeds))
    quantization.quantize_static(
        model,
        folder / "resnet18-qoperator.onnx",
        Calibration(feeds),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    )
    np.savez(folder / "photo.npz", **feeds[0])


def pipeline(folder):
    rows, labels = datasets.load_iris(return_X_y=True)
    rows = rows.astype(np.float32)
    forest = ensemble.RandomForestClassifier(n_estimators=10, random_state=0)
    fitted = make_pipeline(preprocessing.StandardScaler(), forest).fit(rows, labels)
    onnx.save(to_onnx(fitted, rows[:1]), folder / "pipeline.onnx")
    np.savez(folder / "pipeline.npz", X=rows[::10])


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
