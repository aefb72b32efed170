"""Reads a bug report, and runs its script."""

import contextlib
import io

from ovcheck.render.bug_report import render_bug_report
from tests.pages import GITHUB


def script_in(markdown):
    (source,) = [token.content for token in GITHUB.parse(markdown) if token.info == "python"]
    return source


def printed_by(markdown):
    """What follows `expected` and `seen`. It runs in this process, which saves each an import of onnx."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        exec(script_in(markdown), {})
    expected, seen = out.getvalue().splitlines()
    return expected.removeprefix("expected "), seen.removeprefix("seen").strip()


def bug_reports(*cases, providers=()):
    """The report of these case files, and the bug report of each finding, by its id."""
    from ovcheck.api.checker import Checker, read_suite, start_runners
    from ovcheck.engine.settings import Settings
    from ovcheck.runtimes.target import choose_targets
    from ovcheck.runtimes.worker.session_settings import DEFAULT_SESSION

    with start_runners(choose_targets(providers, [], (), DEFAULT_SESSION), 60) as pool:
        result = Checker(pool, Settings(1, False, False)).run(read_suite(cases), allow_code=False)
    report, calls = result.report, result.counterexamples
    return (
        report,
        calls,
        {item.id: render_bug_report(report, calls, item.id) for _, item in report.findings()},
    )
