"""Checks the variants that are screened together."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ovcheck.engine.bulk.pool import WorkerPool
from ovcheck.engine.check_variant import VariantCheck, VariantResult
from ovcheck.engine.screen import screened
from ovcheck.engine.settings import Settings
from ovcheck.errors import own_failure
from ovcheck.plan.variant import Variant
from ovcheck.runtimes.client import Runner


def check_group(
    variants: Sequence[Variant],
    runners: Sequence[Runner],
    settings: Settings,
    workers: WorkerPool,
    advance: Callable[[int, float], None] = lambda number, share: None,
) -> Iterator[VariantResult]:
    """One result a variant. Raises Stopped once the runners have been stopped."""
    for number, (variant, executors) in enumerate(screened(variants, runners if settings.packed else [])):
        try:
            check = VariantCheck(variant, runners, settings, partial(advance, number), workers, executors)
            result = check.run() if runners and not variant.skipped else VariantResult()
        except Exception as error:
            for runner in runners:
                runner.discard()  # it may be in the middle of a reply
            where = f" on {variant.case} (opset {variant.opset}, {variant.dtype})"
            result = VariantResult(error=own_failure(where, error))
        yield result
