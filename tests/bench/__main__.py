"""Runs each module here that has a `measure(folder)`, which yields Results."""

import compileall
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from tests.bench.harness import ROOT


def main(wanted):
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    suites = [name.removeprefix("suite_") for name in names if name.startswith("suite_")]
    if unknown := set(wanted) - set(suites):
        sys.exit(f"no such suite: {', '.join(unknown)}. Choose from: {', '.join(suites)}")
    # As an install does, so that no timed start pays for it.
    compileall.compile_dir(ROOT / "ovcheck", quiet=1)
    missed = 0
    for suite in wanted or suites:
        print(f"\n{suite}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for result in importlib.import_module(f"tests.bench.suite_{suite}").measure(Path(folder)):
                print(f"  {result}", flush=True)
                missed += not result.met
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
