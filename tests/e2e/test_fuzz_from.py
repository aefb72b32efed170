"""`ovcheck fuzz --from`, with a fault planted in a real provider."""

import onnx
import pytest

import ovcheck as api

FEW = ("--graphs", 4, "--provider", "cpu", "--jobs", 1)
WRONG_REWRITE = """if b"Sinh" in model and b"Atan" in model: model = model.replace(b"Sinh", b"Tanh")"""
CHAIN = """(float[n,3] secret_x) => (float[n,3] y) <float[3] secret_w = {1.7391, 2.7391, 0.7391}> {
    a = Mul(secret_x, secret_w)  b = Atan(a)  y = Sinh(b) }"""
ONE_NODE = "(float[2] x) => (float[2] y) { y = Neg(x) }"
NO_WINDOW = "(float[2] x) => (float[2] y) { y = RandomUniformLike(x) }"


@pytest.fixture
def save(tmp_path):
    def call(name, graph):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {graph}'), path)
        return path

    return call


def test_a_fault_is_found_in_a_folder_and_published_without_it(ovcheck, plant_in, save, tmp_path):
    plant_in("cpu", opening=WRONG_REWRITE)
    save("secret/chain.onnx", CHAIN)
    (tmp_path / "secret/broken.onnx").write_text("no model")
    formats = ("--markdown", "a.md", "--html", "a.html", "--save-cases", "cases", "--repro", "repro")
    result = ovcheck("fuzz", "--from", "secret", *FEW, *formats)
    assert result.code == 1, result.err
    assert sorted(result.findings()[0]["ops"]) == ["Atan", "Sinh"]
    assert "--from secret" in result.report["arguments"]
    cut = result.report["fuzzing"]["from_models"]
    assert (cut["models"], cut["windows"]) == (1, 3)
    assert [item["file"] for item in cut["passed_over"]] == ["secret/broken.onnx"]
    assert "3 windows of 1 model" in result.prose
    assert "secret/broken.onnx: it is not a usable ONNX model" in result.prose
    saved = [path for name in ("cases", "repro") for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert len(saved) > 2
    for path in (tmp_path / "a.md", tmp_path / "a.html", *saved):
        assert b"secret" not in path.read_bytes() and b".7391" not in path.read_bytes(), path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--from", "missing.onnx"), "missing.onnx: cannot read it"),
        (("--from", "one.onnx", "--from", "text.onnx"), "text.onnx: it is not a usable ONNX model"),
        (("--from", "empty"), "empty: the folder has no .onnx file"),
        (("--from", "one.onnx", "--from", "random"), "random: no window came from its 1 file"),
        (("--from", "one.onnx", "Conv"), "one.onnx: it has no window with Conv"),
        (("--from", "one.onnx", "--exclude", "Neg"), "one.onnx: it gives no window"),
        (("--from", ""), "--from takes the path of a model"),
        (("--from", ".", "--markdown", "one.onnx"), "would overwrite one.onnx, which is an input"),
    ],
)
def test_bad_input_is_a_clear_error(ovcheck, save, tmp_path, arguments, message):
    before = save("one.onnx", ONE_NODE).read_bytes()
    save("random/a.onnx", NO_WINDOW)
    (tmp_path / "text.onnx").write_text("no model")
    (tmp_path / "empty").mkdir()
    result = ovcheck("fuzz", *arguments, *FEW)
    assert result.code == 2 and message in " ".join(result.err.split())
    assert (tmp_path / "one.onnx").read_bytes() == before


def test_only_shards_of_the_same_models_merge(save, tmp_path):
    def shard(number, folder, graph):
        path = save(f"{folder}/model.onnx", graph)
        report = api.fuzz(from_models=path, graphs=2, shard=(number, 2), providers="cpu", jobs=1)
        written = tmp_path / f"{folder}.json"
        written.write_text(report.to_json())
        return written

    first = shard(1, "here", ONE_NODE)
    assert api.report([first, shard(2, "elsewhere", ONE_NODE)]).errors == []
    errors = api.report([first, shard(2, "other", CHAIN)]).errors
    assert len(errors) == 2 and all("missing" in error for error in errors)
