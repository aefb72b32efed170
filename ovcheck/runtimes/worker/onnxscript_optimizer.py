"""onnxscript's optimizer. It has no switch for a pass, so one is taken out while it runs."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from .rewriter import RewriterAdapter, parsed

_RULES = "_DEFAULT_REWRITE_RULES"
# Folding comes last, as it prepares a graph for the others.
_PASSES = (
    "onnx_ir.passes.common.CommonSubexpressionEliminationPass",
    "onnx_ir.passes.common.DeduplicateInitializersPass",
    "onnx_ir.passes.common.LiftSubgraphInitializersToMainGraphPass",
    "onnx_ir.passes.common.RemoveUnusedNodesPass",
    "onnx_ir.passes.common.InlinePass",
    "onnxscript.optimizer._constant_folding.FoldConstantsPass",
)


class Onnxscript(RewriterAdapter):
    module = "onnxscript.optimizer"

    def rewrite(self, model: bytes, skipped: list[str]) -> bytes:
        with ExitStack() as patches:
            if skipped:
                self._take_out(skipped, patches)
            return bytes(self.tool.optimize(parsed(model)).SerializeToString())

    def pass_names(self, model: bytes) -> list[str]:
        return [*dict.fromkeys(name for name, _ in self._rules), *self._passes]

    def _take_out(self, skipped: list[str], patches: ExitStack) -> None:
        kept = tuple(rule for name, rule in self._rules if name not in skipped)
        patches.enter_context(patch(f"onnxscript.rewriter.{_RULES}", kept))
        if not kept:  # it refuses an empty list of rules
            rewrite_pass = resolve_name("onnxscript.rewriter.RewritePass")
            patches.enter_context(patch.object(rewrite_pass, "__init__", lambda self, rules: None))
            patches.enter_context(patch.object(rewrite_pass, "call", _change_nothing))
        for name in self._passes.keys() & skipped:
            patches.enter_context(patch.object(self._passes[name], "call", _change_nothing))

    @cached_property
    def _rules(self) -> list[tuple[str, Any]]:
        """Each rewrite rule, after its name. One that has none goes by the variable that exports it."""
        rules = getattr(import_module("onnxscript.rewriter"), _RULES, ())
        if not rules:
            return []
        # A rule shares its replacement with the copies that have their operands swapped.
        variables = {
            id(rule._replacement_pattern): name
            for name, rule in vars(import_module("onnxscript.rewriter.rules.common")).items()
            if hasattr(rule, "_replacement_pattern")
        }
        return [
            (rule.name or variables.get(id(rule._replacement_pattern), f"rule {position}"), rule)
            for position, rule in enumerate(rules)
        ]

    @cached_property
    def _passes(self) -> dict[str, Any]:
        """The class of each pass, by its name."""
        return {path.rpartition(".")[2]: resolve_name(path) for path in _PASSES}


def _change_nothing(self: Any, model: Any) -> Any:
    return resolve_name("onnx_ir.passes.PassResult")(model, modified=False)
