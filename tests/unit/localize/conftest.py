"""Starting the providers takes longer than checking a small model, so tests can share them."""

from contextlib import ExitStack, nullcontext

import pytest

from ovcheck.api.checker import start_runners
from ovcheck.cli import output
from ovcheck.runtimes.registry import RUNTIMES

UNPLANTED = tuple(RUNTIMES)


@pytest.fixture(scope="module")
def shared_pool():
    """Gives the one pool of some real providers, which is started when a test first needs it."""
    pools = {}
    with ExitStack() as stack:

        def get(targets, timeout):
            key = timeout, *((item.label, item.named, item.default_session) for item in targets)
            if key not in pools or pools[key].closed:  # Ctrl-C closes it
                pools[key] = stack.enter_context(start_runners(targets, timeout))
            return pools[key]

        yield get


@pytest.fixture
def shared_runners(shared_pool, monkeypatch):
    """Makes the command use the shared pool. A provider with options or planted statements starts anew."""

    def start(targets, timeout):
        if any(target.options or target.runtime not in UNPLANTED for target in targets):
            return start_runners(targets, timeout)
        return nullcontext(shared_pool(targets, timeout))

    monkeypatch.setattr(output, "start_runners", start)
