"""What a scan finds unaided in the operators of `ai.onnx.ml`."""


def test_a_scan_tells_the_faults_of_tree_ensemble_apart(ovcheck):
    result = ovcheck("scan", "TreeEnsemble", "--dtype", "float32", "--provider", "cpu", "--jobs", 1)
    probes = {item["id"]: set(item["probe"].split(",")) for item in result.findings()}
    shared = [set.intersection(*map(probes.get, fault["findings"])) for fault in result.report["faults"]]
    assert sorted(map(sorted, shared)) == [
        ["BRANCH_NEQ", "nan"],
        ["leaf-only"],
        ["one-score"],  # the transform is left out
        ["several-scores"],  # SOFTMAX and LOGISTIC are swapped
    ]
    assert all(len(fault["title"]) < 120 for fault in result.report["faults"])
