"""The bundled case, on the real providers."""

import pytest


@pytest.fixture
def result(ovcheck):
    return ovcheck("run", "reducelogsumexp")


def test_onsets_and_causes(result):
    found = {
        (run["provider"], run["opset"], run["dtype"], item["from"], item["to"], item["cause"])
        for run in result.runs()
        for item in run["findings"]
    }
    assert result.code == 1
    assert found == {
        *(
            ("openvino", opset, *rest)
            for opset in (12, 18)
            for rest in [
                ("float32", 88.02969, 3.4028235e38, "naive-float32"),
                ("float32", -3.4028235e38, -87.336555, "naive-float32-ftz"),
                ("float16", 88.0625, 65504, "naive-float32"),
                ("float16", -65504, -87.375, "naive-float32-ftz"),
            ]
        ),
        ("cpu", 18, "float16", 709.5, 65504, "naive-float64"),
        ("cpu", 18, "float16", -65504, -745.5, "naive-float64"),
    }
    assert len(result.runs(provider="cpu", status="ok")) == 3
