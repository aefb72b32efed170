"""Makes the files of `real_models.py`, in the environment that it names: `recipes RECIPE FOLDER`."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import lightgbm
import ml_dtypes
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import safetensors
from huggingface_hub import hf_hub_download
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from scipy import signal
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import datasets, ensemble, linear_model, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from tokenizers import Tokenizer

from tests.bench import architectures, decoders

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


def tokenized(repository, sentences=SENTENCES):
    tokenizer = Tokenizer.from_file(str(download(repository, "tokenizer.json")))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    rows = [np.int64([encode(sentence).ids]) for sentence in sentences]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids)} for ids in rows]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def session(path, options=None):
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def save_in_4_bits(model, path, **options):
    quantizer = MatMulNBitsQuantizer(model, block_size=32, **options)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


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
    task = "translate English to German: The house is wonderful and the garden is large."
    np.savez(folder / "flan-t5-task.npz", **tokenized(repository, [task])[0])


def minilm(folder):
    """By Sentence Transformers (Apache-2.0), converted to ONNX by Xenova."""
    repository = "Xenova/all-MiniLM-L6-v2"
    sha256 = "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
    model = shutil.copyfile(download(repository, "onnx/model.onnx", sha256), folder / "minilm.onnx")
    feeds = [{**feed, "token_type_ids": np.zeros_like(feed["input_ids"])} for feed in tokenized(repository)]
    quantization.quantize_static(model, folder / "minilm-qdq.onnx", Calibration(feeds))
    onnx.save(convert_float_to_float16(onnx.load(model), keep_io_types=True), folder / "minilm-float16.onnx")
    fused = optimize_model(str(model), "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(folder / "minilm-optimized.onnx"))
    save_in_4_bits(onnx.load(model), folder / "minilm-4bit.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "minilm-saved.onnx")
    session(model, options)
    np.savez(folder / "minilm.npz", **feeds[0])


def minilm_tokens(folder):
    """128 random tokens of MiniLM's vocabulary."""
    config = json.loads(download("Xenova/all-MiniLM-L6-v2", "config.json").read_bytes())
    ids = np.random.default_rng(0).integers(config["vocab_size"], size=(1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    np.savez(folder / "minilm-128.npz", **feeds)


def kokoro(folder):
    """By hexgrad (Apache-2.0), converted by the ONNX Community. A seeded style stands in for a voice."""
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    sha256 = "8fbea51ea711f2af382e88c833d9e288c6dc82ce5e98421ea61c058ce21a34cb"
    shutil.copyfile(download(repository, "onnx/model.onnx", sha256), folder / "kokoro.onnx")
    id_of = json.loads(download(repository, "tokenizer.json").read_bytes())["model"]["vocab"]
    ids = [id_of[symbol] for symbol in f"${PHONEMES}$"]
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10
    np.savez(folder / "kokoro.npz", input_ids=np.int64([ids]), style=style, speed=np.float32([1]))


def log_mel(samples):
    """Whisper's features of 30 s at 16 kHz: 80 bands on Slaney's scale, which is linear below 1 kHz."""
    padded = np.pad(np.pad(samples, (0, 480_000 - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160][:3000]
    power = abs(np.fft.rfft(frames * signal.get_window("hann", 400))) ** 2
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(400, 1 / 16_000)
    bands = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(80)]
    logarithms = np.log10(np.maximum(bands @ power.T, 1e-10))
    return np.float32([np.maximum(logarithms, logarithms.max() - 8) / 4 + 1])


def whisper(folder):
    """By OpenAI (Apache-2.0), converted to ONNX by Xenova."""
    sha256 = "39e81b6c86a5b2b4beda1bb3145486a769d594801f780a66cad1ae72c7ad2c5e"
    model = download("Xenova/whisper-tiny", "onnx/encoder_model.onnx", sha256)
    encoder = onnx.load(model)
    del encoder.graph.output[1:]  # every layer's attention weights, which a decoder does not read
    onnx.save(encoder, folder / "whisper-encoder.onnx")
    piper(folder)
    (speech,) = session(folder / "piper.onnx").run(None, dict(np.load(folder / "piper.npz")))
    samples = signal.resample_poly(speech.ravel(), 16_000, 22_050)
    np.savez(folder / "whisper.npz", input_features=log_mel(samples))


def decoding_step(path, repository, prompt, answer):
    """The inputs for the prompt's last token, with the others as past state. The answer must come next."""
    decoder = session(path)
    ids, answered = (feed["input_ids"] for feed in tokenized(repository, [prompt, prompt + answer]))
    states = [item for item in decoder.get_inputs() if item.name.startswith("past")]

    def feeds(start, stop, past):
        named = {item.name: state for item, state in zip(states, past, strict=True)}
        return {"input_ids": ids[:, start:stop], "attention_mask": np.ones_like(ids[:, :stop]), **named}

    empty = [np.zeros((1, item.shape[1], 0, item.shape[3]), np.float32) for item in states]
    _, *past = decoder.run(None, feeds(0, -1, empty))
    step = feeds(-1, None, past)
    if decoder.run(["logits"], step)[0].argmax() != answered[0, ids.size]:
        raise RuntimeError(f"{path.name} does not go on from {prompt!r} with {answer!r}")
    return step


def distilgpt2(folder):
    """By Hugging Face (Apache-2.0)."""
    repository, path = "distilbert/distilgpt2", folder / "distilgpt2-past.onnx"
    config = json.loads(download(repository, "config.json").read_bytes())
    sha256 = "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b"
    onnx.save(decoders.gpt2(load_file(download(repository, "model.safetensors", sha256)), config), path)
    prompt = f"{SENTENCES[0]} It goes all the way to the west coast of the United"
    np.savez(folder / "distilgpt2.npz", **decoding_step(path, repository, prompt, " States"))


def smollm2(folder):
    """By Hugging Face (Apache-2.0)."""
    repository, path = "HuggingFaceTB/SmolLM2-135M-Instruct", folder / "smollm2-4bit.onnx"
    config = json.loads(download(repository, "config.json").read_bytes())
    sha256 = "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"
    stored = safetensors.deserialize(download(repository, "model.safetensors", sha256).read_bytes())
    weights = {
        name: np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"]).astype(np.float32)
        for name, tensor in stored
    }
    save_in_4_bits(decoders.llama(weights, config), path, is_symmetric=True, accuracy_level=4)
    question = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n"
    prompt = f"{question}<|im_start|>assistant\nThe capital of France is"
    np.savez(folder / "smollm2.npz", **decoding_step(path, repository, prompt, " Paris"))


def large(folder, layers=20, width=8192):
    """Each weight is written as soon as it is drawn, at a scale that keeps the activations near 1."""
    rng, g, x = np.random.default_rng(0), architectures.Builder(), "x"
    for index in range(layers):
        g.scope = f"/layer.{index}"
        weight = (rng.random((width, width), np.float32) - 0.5) * (24 / width) ** 0.5
        product = g.MatMul(x, g.external(f"layer.{index}.weight", weight, folder / "large.onnx.data"))
        bias = g.weight(f"layer.{index}.bias", rng.standard_normal(width, np.float32) / 10)
        x = g.Relu(g.Add(product, bias))
    rows = (architectures.FLOAT, [4, width])
    onnx.save(g.model("large", [("x", *rows)], ("y", *rows)), folder / "large.onnx")
    np.savez(folder / "large.npz", x=rng.standard_normal((4, width), np.float32))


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


def text_pipeline(folder):
    topics = ["travel", "garden", "account", "weather"]
    steps = TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()
    fitted = make_pipeline(*steps).fit(SENTENCES, topics)
    # The converter's default locale, en_US.UTF-8, is not installed everywhere.
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}}
    model = to_onnx(fitted, initial_types=[("text", StringTensorType([None, 1]))], options=options)
    onnx.save(model, folder / "text-pipeline.onnx")
    texts = ["Are the TICKETS for the train cheaper on Sunday?", "Beans need rain.", *SENTENCES[2:]]
    np.savez(folder / "text-pipeline.npz", text=np.array(texts)[:, None])


def boosted_trees(folder):
    rows, labels = datasets.load_wine(return_X_y=True)
    rows = rows.astype(np.float32)
    fitted = lightgbm.LGBMClassifier(n_estimators=50, random_state=0, verbose=-1).fit(rows, labels)
    ports = [("X", FloatTensorType([None, rows.shape[1]]))]
    onnx.save(onnxmltools.convert_lightgbm(fitted, initial_types=ports), folder / "lightgbm.onnx")
    np.savez(folder / "lightgbm.npz", X=rows[::10])


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
