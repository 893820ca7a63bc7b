"""For `check`, the `@device` helpers that no kernel of their own file reaches."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxtool.diagnostics import Diagnostic, PtxError, Skipped
from ptxtool.dsl import rules
from ptxtool.dsl.defines import reachable_names
from ptxtool.dsl.discovery import StaticKernel, helpers_in
from ptxtool.dsl.kernels import Compiled
from ptxtool.dsl.libraries import compile_export
from ptxtool.dsl.names import last_word
from ptxtool.dsl.static import Reader
from ptxtool.dsl.values import Definition


class LoneHelper(NamedTuple):
    """It as a library's function, or else its errors and why it is not analysed."""

    compiled: list[Compiled]
    errors: list[Diagnostic]
    skipped: Skipped | None = None


def lone_helpers(reader: Reader, kernels: Sequence[StaticKernel]) -> Iterator[LoneHelper]:
    """One that another of them calls is checked there."""
    tree, at_top = reader.file.tree, {each.node: each for each in helpers_in(reader)}
    reached = reachable_names([tree], [each.node for each in kernels])
    marked = (x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef) and _is_marked(x))
    results = {}
    for node in dict.fromkeys([*at_top, *marked]):
        if node.name not in reached:
            results[node] = result = _alone(reader, node, at_top.get(node))
            if result.compiled:
                reached |= reachable_names([tree], [node])
    return (x for node, x in results.items() if x.compiled or node.name not in reached)


def _is_marked(node: ast.FunctionDef) -> bool:
    return "device" in map(last_word, node.decorator_list)


def _alone(reader: Reader, node: ast.FunctionDef, helper: Definition | None) -> LoneHelper:
    errors, why = [], "a parameter has no type" if helper else "it is not at the top of the file"
    try:
        if helper and (compiled := compile_export(helper)):
            return LoneHelper([compiled], [])
    except PtxError as error:
        why = error.diagnostics[0].message
        errors = [each for each in error.diagnostics if _in_any_kernel(each, node)]
    reason = f"no kernel here calls it, and it cannot be compiled alone: {why}"
    return LoneHelper([], errors, Skipped("helper", reader.file.name_span(node), reason))


def _in_any_kernel(error: Diagnostic, helper: ast.FunctionDef) -> bool:
    """A kernel may give an array a constant shape or a space, which some of the language needs."""
    if error.rule in (rules.KERNEL_SIGNATURE, rules.UNRESOLVED_NAME):
        return False
    takes_arrays = any(isinstance(each, ast.Subscript) for each in ast.walk(helper.args))
    return not (takes_arrays and error.code.startswith("K"))
