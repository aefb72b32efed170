"""A call comes back from a stored report as it went in, and a damaged one is refused."""

import base64
import pickle
import random
import zlib
from dataclasses import fields

import msgspec
import numpy as np
import onnx
import pytest

from ovcheck.ir.build import build_model
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Tolerance, Truth, exactly
from ovcheck.numerics import containers, dtypes
from ovcheck.repro import stored_call
from ovcheck.repro.accepted_ranges import checks
from ovcheck.repro.stored_call import call_as_text, call_from_text
from ovcheck.repro.stored_values import stored_truth, stored_value, truth_of, value_of
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Finding

FINDING = Finding("0123456789ab", FindingKind.VALUE, None, 1, output="y")


def relu_call(**changes):
    node = Node.make("Relu", 14, ["x"], ["y"], {})
    inputs = {"x": np.float32([1, 2])}
    call = Counterexample(
        subject=node,
        inputs=inputs,
        constants=frozenset(),
        model=build_model(node, inputs, frozenset()),
        mixed=False,
        got={"y": np.float32([1, 7])},
        truths={"y": exactly(np.float32([1, 2]))},
        wrong=np.array([False, True]),
        timeout=60,
    )
    return call._replace(**changes)


def read(text):
    return call_from_text(msgspec.structs.replace(FINDING, call=text))


def edited(change):
    data = msgspec.msgpack.decode(zlib.decompress(base64.b64decode(call_as_text(FINDING, relu_call()))))
    change(data)
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(data))).decode()


@pytest.mark.parametrize("dtype", dtypes.TYPES, ids=str)
def test_any_bits_of_any_dtype_come_back(dtype):
    rng = np.random.default_rng(0)
    for shape in [(), (0, 3), (5,), (2, 3, 4)]:
        tensor = np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape).T
        again = value_of(stored_value(tensor))
        assert (again.dtype, again.shape, again.tobytes()) == (dtype, tensor.shape, tensor.tobytes())


def test_long_doubles_keep_all_their_digits_and_their_range():
    info = np.finfo(np.longdouble)
    values = np.array([1 + info.eps, info.max, -info.tiny, -0.0, np.inf, np.nan], np.longdouble)
    again = value_of(stored_value(values))
    assert np.array_equal(again, values, equal_nan=True) and np.signbit(again[3])


@pytest.mark.parametrize(
    "item",
    [
        np.array([["a", "ü\n"]], object),
        [np.float32([1]), np.float32([[2, 3]])],
        (),
        ([np.int64([4])],),
        [{"b": np.float32(1), "a": np.float32(2)}],
        {3: "x"},
    ],
    ids=repr,
)
def test_strings_and_containers_come_back(item):
    value = containers.wrap(item)
    again = value_of(stored_value(value))
    assert containers.outline_of(again) == containers.outline_of(value)
    assert containers.elements(again).tolist() == containers.elements(value).tolist()


def test_a_truth_keeps_what_it_allows():
    truth = Truth(np.float64([1, 2]), dtypes.FLOAT32, 3.0, np.float64([8, 9]), slack=0.5, bounds=(0, np.inf))
    truth = truth.undefined_where(np.array([True, False]), "why")
    again = truth_of(stored_truth(truth, []))
    for field in fields(Truth):
        if field.name != "why_undefined":
            assert np.array_equal(getattr(again, field.name), getattr(truth, field.name)), field.name


def test_a_script_allows_a_long_sum_the_same_drift():
    class Sums:
        def excess(self, positions, priority):
            return 0.25 * positions

    value = np.float64([1, 2])
    call = relu_call(truths={"y": Truth(value, dtypes.FLOAT32, 1.0, drift=Drift.of(Sums(), value))})
    (live,) = checks(call, "y", strict=False)
    (again,) = checks(read(call_as_text(FINDING, call)), "y", strict=False)
    assert again.accepted == live.accepted and live.accepted[0][1] >= 2.25


def test_every_field_of_a_call_is_stored():
    assert set(Counterexample._fields) <= set(stored_call._StoredCall.__struct_fields__)
    plain = {
        "tolerance": Tolerance(rtol=0.5),
        "default_session": True,
        "optimizer": "off",
        "threads": 4,
        "session_options": (("a", "b"),),
        "repeats": 3,
        "error": "no",
    }
    graph = Graph(relu_call().model, must_load=True)
    call = relu_call(**plain, subject=graph, rewritten=graph, earlier={"x": np.float32([5, 6])})
    again = read(call_as_text(FINDING, call))
    assert {name: getattr(again, name) for name in plain} == plain
    assert again.model == again.subject.model == again.rewritten.model == graph.model
    assert again.subject.must_load and again.earlier["x"].tolist() == [5, 6]


def test_a_call_from_a_worker_has_the_same_text():
    call = relu_call()
    assert call_as_text(FINDING, pickle.loads(pickle.dumps(call))) == call_as_text(FINDING, call)


def test_a_text_with_any_damage_is_refused():
    text = call_as_text(FINDING, relu_call())
    rng = random.Random(0)
    for _ in range(200):
        at = rng.randrange(4, len(text) - 4)
        for damaged in (text[:at], text[:at] + text[at + 4 :], text[:at] + "!" + text[at + 1 :]):
            with pytest.raises(ValueError):
                read(damaged)


def with_external_weight(data):
    model = onnx.ModelProto.FromString(data["model"])
    weight = model.graph.initializer.add(name="w", data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value="other.bin")
    data["model"] = model.SerializeToString()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.update(finding="other"), "another finding"),
        (lambda data: data.update(optimizer="fast"), "no optimizer level"),
        (lambda data: data.update(threads="4; print()"), "Expected `int`"),
        (lambda data: data.update(model=b"\xff"), "no ONNX"),
        (lambda data: data.update(inputs={}), "lacks an input"),
        (lambda data: data.update(truths={}), "lacks the output"),
        (lambda data: data["inputs"]["x"].update(kind="O"), "no dtype"),
        (lambda data: data["inputs"]["x"].update(shape=[9]), "reshape"),
        (with_external_weight, "another file"),
    ],
)
def test_an_edited_call_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        read(edited(change))


def test_a_text_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(stored_call, "MOST_PACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="too long"):
        read(base64.b64encode(zlib.compress(bytes(10**6))).decode())
