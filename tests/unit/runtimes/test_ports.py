import onnx.parser

from ovcheck.runtimes.worker.ports import Port, read_ports


def test_ports_are_read_without_onnx():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
    g (float[2] x, bfloat16[300] b, seq(float[1]) s) => (int64[] y, z) <float[1] c = {1}> {
      y = Cast <to = 7> (x)  z = Identity(b)
    }""")
    inputs, outputs = read_ports(model.SerializeToString())
    assert inputs == [Port("x", "float32"), Port("b", None), Port("s", None, holds_numbers=False)]
    assert outputs == [Port("y", "int64"), Port("z", "")]


def test_a_file_tells_which_ports_hold_no_numbers(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
    g (string[2] x) => (float[2] y, optional(float[2]) z) { y = Cast <to = 1> (x)  z = Optional(y) }""")
    onnx.save(model, tmp_path / "m.onnx")
    inputs, outputs = read_ports(str(tmp_path / "m.onnx"))
    assert [port.holds_numbers for port in (*inputs, *outputs)] == [False, True, False]
