"""Runs each module here that has a `measure(folder)`, which yields Results."""

import importlib
import pkgutil
import sys
from pathlib import Path

from tests.bench.harness import show


def main(wanted):
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    suites = [name.removeprefix("suite_") for name in names if name.startswith("suite_")]
    if unknown := set(wanted) - set(suites):
        sys.exit(f"no such suite: {', '.join(unknown)}. Choose from: {', '.join(suites)}")
    missed = 0
    for suite in wanted or suites:
        print(f"\n{suite}", flush=True)
        missed += show(importlib.import_module(f"tests.bench.suite_{suite}").measure)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
