"""Does the work of `scan --export`, for the command line and the API alike. It starts no runner."""

from collections.abc import Iterable

from ovcheck.api.arguments import Arguments
from ovcheck.api.checker import ProgressBar, no_progress_bar
from ovcheck.api.requests import scan_request
from ovcheck.api.scan_work import scan_work
from ovcheck.errors import InputError
from ovcheck.exporting.write import write_export
from ovcheck.results.export import Export
from ovcheck.text import listed

# Every other option is about a provider or a report, and an export has neither.
_OPTIONS = ("export", "ops", "dtypes", "opsets", "exclude", "shard", "strict", "jobs", "quiet")


def export_scan(arguments: Arguments, names: Iterable[str], bar: ProgressBar = no_progress_bar) -> Export:
    """Writes the scan's probes as tests. `names` are those of all the caller's options."""
    _refuse_other_options(arguments, names)
    if not arguments.text("export", ""):
        raise arguments.refusal("export", "a folder", "")
    request = scan_request(arguments)
    settings = request.check.settings
    variants = scan_work(request).variants
    if not variants and not request.shard:  # a shard may be left with no work
        raise InputError("there is nothing to export, as no operator has that dtype at that opset.")
    with bar(len(variants)) as progress:
        folder = arguments.path("export")
        return write_export(variants, folder, strict=settings.strict, jobs=settings.jobs, progress=progress)


def _refuse_other_options(arguments: Arguments, names: Iterable[str]) -> None:
    export = arguments.spelled("export")
    if arguments.flag("exhaustive"):
        exhaustive = arguments.spelled("exhaustive")
        raise InputError(f"{export} cannot store every value of a dtype. Remove {exhaustive}.")
    given = [name for name in names if arguments.is_given(name) and arguments.unchecked(name) is not False]
    if refused := [arguments.spelled(name) for name in given if name not in _OPTIONS]:
        raise InputError(f"{export} runs no provider and makes no report. Remove {listed(refused)}.")
