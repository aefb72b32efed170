"""Hides a user's models in a report, once for all the formats and files that are made from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Report

if TYPE_CHECKING:
    from ovcheck.repro.disguise import Disguise

Calls = Mapping[str, Counterexample]  # by finding id
PUBLISHED_FORMATS = {"markdown", "html"}  # JSON and JUnit are for the owner's own tools


class Publisher:
    """Publishes the report of a check that has this `disguise`, or with None a stored report."""

    def __init__(self, disguise: Disguise | None) -> None:
        self.disguise = disguise
        self._last_report: Report | None = None
        self._last_result: tuple[Report, Calls] | None = None

    @property
    def real_data(self) -> bool:
        return self.disguise is not None and self.disguise.real_data

    @property
    def errors(self) -> list[str]:
        return list(self.disguise.errors) if self.disguise else []

    def public(self, report: Report, calls: Calls) -> tuple[Report, Calls]:
        """The report and its calls as they may be published."""
        if self._last_result is None or report is not self._last_report:
            self._last_result = self._published(report, calls)
            self._last_report = report
        return self._last_result

    def for_format(self, name: str, report: Report, calls: Calls) -> tuple[Report, Calls]:
        """The report and its calls, with a model's names and values hidden if that format is for others."""
        is_owners_page = name == "html" and self.real_data  # the owner needs the names
        if name in PUBLISHED_FORMATS and not is_owners_page:
            return self.public(report, calls)
        return report, calls

    def _published(self, report: Report, calls: Calls) -> tuple[Report, Calls]:
        from ovcheck.api.storing import StoredCalls
        from ovcheck.render.public import published
        from ovcheck.render.public_stored import published_from_stored

        if self.disguise:
            return published(report, calls, self.disguise)
        assert isinstance(calls, StoredCalls)
        public = published_from_stored(report)
        return public, calls.of(public)
