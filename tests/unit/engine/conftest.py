import contextlib
import json
import textwrap
from dataclasses import replace

import pytest

from ovcheck.api.checker import Checker, read_suite
from ovcheck.engine.settings import Settings
from ovcheck.render.json_report import render_json
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from tests.conftest import PLANTED, Result


@pytest.fixture(scope="module")
def planted_cpu(tmp_path_factory):
    """A pool of the real CPU provider, and the file whose statement it runs after each call."""
    folder = tmp_path_factory.mktemp("planted")
    statement = folder / "statement.py"
    after = f"""scope = globals() | locals()
            with open({str(statement)!r}) as statement:
                exec(statement.read(), scope)
            y = scope["y"]"""
    adapter = folder / "adapter.py"
    adapter.write_text(PLANTED.format(after=after, before="pass", opening="pass"))
    planted = replace(runtime("cpu"), adapter=f"{adapter}:Adapter", packs=False, in_process=False)
    with contextlib.closing(Pool([Target(planted)], timeout=60)) as pool:
        yield pool, statement


@pytest.fixture
def check_planted(planted_cpu, tmp_path):
    """Checks a case on the CPU provider, with a statement on each call's input `x` and output `y`.

    It starts no process, and its result has only the report. For the command's output, use `plant_in_cpu`.
    """
    pool, statement = planted_cpu

    def call(case, fault):
        statement.write_text(fault)
        path = tmp_path / "case.yaml"
        path.write_text(textwrap.dedent(case).lstrip("\n"))
        report = Checker(pool, Settings()).run(read_suite([str(path)]), allow_code=False).report
        assert not report.errors
        return Result(None, "", "", json.loads(render_json(report)))

    return call
