"""Works on several slices of a large tensor at once. numpy lets go of Python's lock while it computes."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4  # each holds a slice's intermediates, and more would wait for memory
_POOL: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Lets `ordered_map` use up to `count` threads. Outside this block, it uses none."""
    count = min(count, _MOST_THREADS)
    pool = ThreadPoolExecutor(count)
    token = _POOL.set((pool, count) if count > 1 else None)
    try:
        yield
    finally:
        _POOL.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on the threads of `on_threads`. It computes only a few results ahead of the caller."""
    pool_and_count = _POOL.get()
    if pool_and_count is None:
        yield from map(function, items)
        return

    def without_pool(item: T) -> R:
        _POOL.set(None)  # a pool thread that waited for the same pool could deadlock
        return function(item)

    pool, count = pool_and_count
    pending: deque[Future[R]] = deque()
    for item in items:
        # The context is copied because it holds numpy's error state.
        pending.append(pool.submit(copy_context().run, without_pool, item))
        if len(pending) > count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
