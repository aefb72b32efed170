"""The work that a scan's request asks for, once --exclude and --shard have had their say."""

from collections import Counter
from typing import NamedTuple

from ovcheck.api.requests import ScanRequest
from ovcheck.plan.scan import parse_excluded, plan_scan
from ovcheck.plan.shards import WHOLE, share_out
from ovcheck.plan.variant import Variant
from ovcheck.text import grouped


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
    costs = dict(Counter(variant.op for variant in variants))
    # An exhaustive scan spends its time on one sweep in each variant, whatever other probes that has.
    if shard.of > 1 and not request.exhaustive:
        costs = _probes_of_operators(variants)
    shards = share_out(costs, shard.of)
    in_shard = [variant for variant in variants if shards[variant.op] == shard.number]
    return ScanWork(in_shard, excluded, shards, arguments)


def _probes_of_operators(variants: list[Variant]) -> dict[str, int]:
    """About how many probes each operator has. Making them takes time, so one variant stands for all."""
    costs = {}
    for of_operator in grouped(variants, lambda variant: variant.op):
        probes = sum(1 for _ in of_operator[0].experiments())
        costs[of_operator[0].op] = max(probes, 1) * len(of_operator)
    return costs
