"""What a session goes through up to the call that is judged."""

from collections.abc import Mapping
from typing import NamedTuple

from ovcheck.numerics import Array
from ovcheck.runtimes.worker.reuse import Reuse
from ovcheck.runtimes.worker.session_settings import PLAIN_SESSION, SessionSettings


class Calls(NamedTuple):
    settings: SessionSettings = PLAIN_SESSION
    default: bool = False  # as users run a model: as written, and with fallback to the CPU provider
    fresh: bool = False  # no session that a runner has kept will do
    earlier: Mapping[str, Array] | None = None  # the inputs of a call that comes first
    repeats: int = 0  # at most this many further calls, divided among the points
    reuse: Reuse = Reuse.NONE  # in place of the repeats: the first call's outputs, as they are after this
    retry: bool = True  # a death is believed only if it recurs in a fresh process

    def changed(self, **settings: object) -> "Calls":
        """The same calls, with these fields of the session's settings replaced."""
        return self._replace(settings=self.settings._replace(**settings))  # type: ignore[arg-type]
