"""One confirmed call that shows a finding, in full: what a case file or a repro is made from.

A Report holds only what is small enough to print, so counterexamples travel beside it. Only its JSON holds
them, as repro/stored_call.py writes them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import onnx

from ovcheck.ir.graph import Graph, Subject
from ovcheck.judge.truth import Tolerance, Truth
from ovcheck.numerics import Array


class Counterexample(NamedTuple):
    subject: Subject
    inputs: Mapping[str, Array]
    constants: frozenset[str]
    model: onnx.ModelProto  # as the provider took it, with any Identity padding
    mixed: bool  # some nodes ran on the CPU provider
    got: Mapping[str, Array]  # empty when the call failed
    truths: Mapping[str, Truth]  # for `disagree`, the other provider's outputs
    wrong: Array | None  # a mask over the finding's output, when values were compared
    timeout: float
    tolerance: Tolerance | None = None
    stated: bool = False  # the truth is the case's own `expect`
    error: str = ""  # the runtime's message, when the call failed

    # The session that shows it.
    default_session: bool = False
    optimizer: str = "all"
    threads: int = 1
    session_options: tuple[tuple[str, str], ...] = ()  # each a key and a value
    earlier: Mapping[str, Array] | None = None  # the inputs of a call that comes first
    repeats: int = 0

    convention_code: str = ""  # the code of the Convention whose sentence the finding has
    # Where the optimizer only exposes the fault: the graph that it handed to the provider. That takes the
    # same fed inputs, holds the constants, and names its outputs alike.
    rewritten: Graph | None = None
    on_cpu: bool = False  # the finding is blamed on the CPU provider, and this is that provider's call
