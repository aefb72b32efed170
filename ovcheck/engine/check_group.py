"""Checks the variants that are screened together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from ovcheck.engine.check_variant import VariantCheck, VariantResult
from ovcheck.engine.probe_screen import screened
from ovcheck.engine.settings import Settings
from ovcheck.engine.workers import Cores, Heartbeat
from ovcheck.errors import own_failure
from ovcheck.plan.variant import Variant
from ovcheck.runtimes.client import Runner, make_runners
from ovcheck.runtimes.target import Target

Group = Mapping[int, Variant]  # by position among all the variants of a check


def check_group(
    variants: Sequence[Variant],
    runners: Sequence[Runner],
    settings: Settings,
    cores: Cores,
    advance: Callable[[int, float], None] = lambda number, share: None,
) -> Iterator[VariantResult]:
    """Yields each variant's result. Raises Stopped once the runners have been stopped.

    `advance` is told a variant's number in the group, and the share of it that has just been done.
    """
    screening_runners = runners if settings.packed else []
    for number, (variant, executors) in enumerate(screened(variants, screening_runners)):
        result = VariantResult()
        try:
            check = VariantCheck(variant, runners, settings, partial(advance, number), cores, executors)
            if runners and not variant.skipped:
                result = check.run()
        except Exception as error:
            for runner in runners:
                runner.discard()  # it may be in the middle of a reply
                runner.cpu_runner().discard()
            where = f" on {variant.case} (opset {variant.opset}, {variant.dtype})"
            result = VariantResult(error=own_failure(where, error))
        yield result


def start_in_worker(
    targets: Sequence[Target], timeout: float, settings: Settings, heartbeat: Heartbeat
) -> Callable[[Group], dict[int, VariantResult]]:
    """Makes the function with which a worker checks groups.

    It sends no heartbeat, because its runners have timeouts of their own.
    """
    runners = make_runners(targets, timeout)

    def check(group: Group) -> dict[int, VariantResult]:
        results = check_group(list(group.values()), runners, settings, Cores(1))
        return dict(zip(group, results, strict=True))

    return check
