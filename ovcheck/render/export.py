"""What `ovcheck scan --export` prints."""

from ovcheck.exporting.folder import SUMMARY_FILE
from ovcheck.exporting.tolerances import LOOSE_FACTOR
from ovcheck.results.export import Export, LeftOut
from ovcheck.text import counted, duration

_WHY = {
    LeftOut.NO_REFERENCE: "there is no reference",
    LeftOut.CONTAINER: "a sequence, an optional or a map is in the call",
    LeftOut.UNDEFINED: "the spec leaves a result undefined",
    LeftOut.RANDOM: "the result is random",
    LeftOut.CONVENTION: "the spec is silent, or can be read in two ways",
    LeftOut.EXCUSED: "Inf or NaN is as right as a number",
    LeftOut.SEVERAL_RESULTS: "several results are right",
    LeftOut.SUBNORMAL: "flushing a subnormal gives another result",
    LeftOut.NOT_SAMPLED: "a sample stands for them",
    LeftOut.LARGE: "its tensors are too large for files",
}


def export_lines(export: Export, seconds: float) -> list[str]:
    """What was written, and what was left out."""
    tests = counted(len(export.tests), "test")
    size = f"{counted(export.files, 'file')}, {export.size / 1e6:,.1f} MB"
    lines = [f"Wrote {tests} to {export.folder}: {size}, in {duration(seconds)}."]
    if export.replaced:
        lines.append(f"They replace the {counted(export.replaced, 'test')} of the last export.")
    probes = f"{export.probes - export.probes_left_out:,} of {counted(export.probes, 'probe')}"
    lines.append(f"They hold {counted(export.points, 'point')}, from {probes}.")
    if export.loose_tests:
        loose = counted(len(export.loose_tests), "test")
        lines.append(f"In {loose}, some element may be off by over {LOOSE_FACTOR} times its budget.")
    if export.left_out:
        lines += ["", f"Points left out ({SUMMARY_FILE} lists them by probe):"]
        width = len(f"{max(export.left_out.values()):,}")
        lines += [f"  {count:>{width},}  {_WHY[LeftOut(why)]}" for why, count in export.left_out.items()]
    return lines
