"""A machine that runs short is no fault of a provider, and a precision is measured, not echoed."""

import json
import resource
import subprocess
import sys

import pytest

from ovcheck.runtimes.worker import openvino_config, ort

CASE = "op: Exp\ninputs: {input: [1, 2]}"


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("raise RuntimeError('pthread_create failed, error code: 11')", 3),
        ("os.kill(os.getpid(), signal.SIGKILL)", 3),
        ("raise RuntimeError('std::bad_alloc')", 1),  # with no limit set, it asked for an absurd size
    ],
)
def test_running_short_is_no_finding(run_case, plant_in_cpu, fault, code):
    plant_in_cpu(fault)
    result = run_case(CASE)
    assert (result.code, len(result.findings())) == (code, int(code == 1))


@pytest.mark.parametrize("kilobytes", [450_000, 565_000])
def test_a_memory_limit_gives_no_finding(tmp_path, kilobytes):
    (tmp_path / "case.yaml").write_text(
        CASE.replace("[1, 2]", "{value: 1, shape: [100000]}") + "\nopset: [6, 13]"
    )
    done = subprocess.run(
        [sys.executable, "-m", "ovcheck", "run", tmp_path / "case.yaml", "--timeout", "5"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (kilobytes * 1024,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 3) and "diverged" not in done.stdout, done.stdout + done.stderr


def test_a_precision_that_the_provider_ignores_is_not_reported_as_tested(run_case, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    option = 'openvino:load_config={"CPU": {"INFERENCE_PRECISION_HINT": "bf16"}}'
    result = run_case(CASE, "--provider-option", option)
    assert result.report["precision"] == {"openvino": "float32"}
    assert "the bfloat16 that was asked for was not tested" in result.prose


def test_a_lower_precision_is_measured(run_case, plant_in):
    plant_in(
        "openvino", before="feeds = {name: value.astype('e').astype('f') for name, value in feeds.items()}"
    )
    result = run_case(CASE, "--provider-option", "openvino:device_type=CPU")
    assert result.report["precision"] == {"openvino": "float16"}


def test_quantized_activations_are_measured(run_case, plant_in):
    """As OpenVINO does with VNNI: only where the weights are compressed."""
    coarse = "lambda feeds, run=s.run: run({k: (v * 38).round() / 38 for k, v in feeds.items()})"
    session = f"s = super().open(model, **options); s.run = {coarse}; return s"
    plant_in("openvino", opening=f"if b'DequantizeLinear' in model: {session}")
    result = run_case(CASE, "--provider-option", "openvino:device_type=CPU")
    assert result.report["precision"] == {"openvino": "float32 with quantized activations"}


def test_a_gpu_is_pinned_to_full_precision_unless_the_user_chooses():
    assert ort.provider_options("CUDAExecutionProvider", {}) == {"use_tf32": "0"}
    assert ort.provider_options("CUDAExecutionProvider", {"use_tf32": "1"}) == {"use_tf32": "1"}
    full = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    assert openvino_config.native_settings({"device_type": "GPU.1"}) == ("GPU.1", full)
    for given, pinned in (({}, full), ({"precision": "FP16"}, None)):
        options = openvino_config.bridge_options({"device_type": "GPU", **given})
        assert json.loads(options["load_config"]).get("GPU") == pinned
