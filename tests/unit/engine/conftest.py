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


@pytest.fixture(scope="module")
def both_providers():
    with contextlib.closing(Pool([Target(runtime("cpu")), Target(runtime("openvino"))], timeout=60)) as pool:
        yield pool


def checked(pool, case, folder):
    """A result that has only the report. For the command's output or exit code, use `run_case`."""
    path = folder / "case.yaml"
    path.write_text(textwrap.dedent(case).lstrip("\n"))
    report = Checker(pool, Settings()).run(read_suite([str(path)]), allow_code=False).report
    assert not report.errors
    return Result(None, "", "", json.loads(render_json(report)))


@pytest.fixture
def check_case(both_providers, tmp_path):
    """Checks a case on both real providers, which the module's tests share."""
    return lambda case: checked(both_providers, case, tmp_path)


@pytest.fixture
def check_planted(planted_cpu, tmp_path):
    """Checks a case on a shared CPU provider, with a statement on each call's input `x` and output `y`."""
    pool, statement = planted_cpu

    def call(case, fault):
        statement.write_text(fault)
        return checked(pool, case, tmp_path)

    return call
