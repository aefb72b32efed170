"""The work that a scan's request asks for, once --exclude and --shard have had their say."""

from collections import Counter
from typing import NamedTuple

from ovcheck.api.requests import ScanRequest
from ovcheck.plan.scan import parse_excluded, plan_scan
from ovcheck.plan.shards import WHOLE, share_out
from ovcheck.plan.variant import Variant


class ScanWork(NamedTuple):
    variants: list[Variant]  # of this shard
    excluded: list[str]
    shards: dict[str, int]  # of each operator of the whole scan
    arguments: list[str]  # the options that decide which faults an operator can show; alike in every shard


def scan_work(request: ScanRequest) -> ScanWork:
    """Plans the scan. A shard has whole operators, as a variant follows the one at the default opset."""
    excluded = parse_excluded(request.exclude)
    variants = plan_scan(request.ops, request.dtypes, request.opsets, excluded, exhaustive=request.exhaustive)
    arguments = ["--exhaustive"] if request.exhaustive else []
    if request.dtypes and variants:
        arguments.append(f"--dtype {','.join(sorted({variant.dtype for variant in variants}))}")
    if request.opsets:
        arguments.append(f"--opset {','.join(sorted({str(opset) for opset in request.opsets}))}")
    shard = request.shard or WHOLE
    shards = share_out(Counter(variant.op for variant in variants), shard.of)
    in_shard = [variant for variant in variants if shards[variant.op] == shard.number]
    return ScanWork(in_shard, excluded, shards, arguments)
