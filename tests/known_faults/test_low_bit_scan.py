"""What a scan finds unaided in the low-bit types."""


def test_a_scan_tells_the_two_wrong_roundings_to_four_bits_apart(ovcheck):
    result = ovcheck("scan", "Cast", "--opset", "21", "--dtype", "float32", "--jobs", "1")
    for provider, cause in (("openvino", "truncation"), ("cpu", "ties-away-from-zero")):
        found = [item for item in result.findings(provider=provider) if "4-bit" in item["probe"]]
        assert {(item["cause"], item["severity"]) for item in found} == {(cause, "serious")}
