"""The calls that hand asm to LLVM, by way of MLIR, CuTe DSL, Triton, JAX, PyTorch or llvmlite."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ptxtool.embedded.python.strings import Evaluator, Question, Text, Tree
from ptxtool.embedded.statement import UNKNOWN, AsmStatement, Dialect, Operand, Readings
from ptxtool.embedded.variants import Choices, variants


class _Signature(NamedTuple):
    """A function's positional parameters, under the names that are used here."""

    dialect: Dialect
    positional: tuple[str, ...]


_MLIR = _Signature(Dialect.LLVM, ("", "", "text", "constraints"))
_RAW_PTX = _Signature(Dialect.NVVM, ("w", "r", "rw", "text"))
_SIGNATURES = {
    "inline_asm": _MLIR,
    "InlineAsmOp": _MLIR,
    "inline_asm_elementwise": _Signature(Dialect.LLVM, ("text", "constraints", "", "", "is_pure")),
    "elementwise_inline_asm": _Signature(Dialect.LLVM, ("text",)),
    "InlineAsm": _Signature(Dialect.LLVM, ("", "text", "constraints")),
    "inline_ptx": _Signature(Dialect.NVVM, ("text",)),
    "inline_ptx_hl": _Signature(Dialect.NVVM, ("text",)),
    "asm": _Signature(Dialect.LLVM, ("", "text", "constraints")),
    "InlinePtxOp": _RAW_PTX,
}
_KEYWORDS = {
    **dict.fromkeys(("asm", "asm_string", "asm_str", "ptx_code"), "text"),
    **dict.fromkeys(("write_only_types", "write_only_args"), "w"),
    "read_only_args": "r",
    "read_write_args": "rw",
    "constraint": "constraints",
}
_TYPE_LETTERS = {
    **dict.fromkeys(("Int16", "Uint16", "Float16", "BFloat16"), "h"),
    **dict.fromkeys(("Int32", "Uint32", "Float32"), "r"),
    **dict.fromkeys(("Int64", "Uint64", "Float64"), "l"),
    "Boolean": "b",
}
_ROLES = {"rw": "+", "w": "=", "r": ""}
"""In the order in which MLIR numbers them."""


def last_name(node: ast.expr) -> str:
    """`b` of `a.b`, or a plain name."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _callee(value: ast.expr) -> str:
    """The name of a function, or of one to which `partial` gives keywords."""
    if isinstance(value, ast.Call) and last_name(value.func) == "partial" and len(value.args) == 1:
        return last_name(value.args[0])
    return last_name(value)


def asm_calls(tree: Tree) -> Iterator[Readings]:
    """Each call, read once for each branch that gives it other text."""
    imports = [each for each in tree.nodes if isinstance(each, ast.Import | ast.ImportFrom)]
    aliases = {x.asname or x.name: x.name for each in imports for x in each.names}
    for node in tree.nodes:
        if isinstance(node, ast.Assign) and (original := _callee(node.value)) in _SIGNATURES:
            aliases[last_name(node.targets[0])] = original
    ours = {name for name, original in aliases.items() if original == "ptxtool"} | {"ptxtool"}
    for each in imports:
        if (getattr(each, "module", None) or "").startswith("ptxtool"):
            ours |= {"inline_ptx", *(x.asname or x.name for x in each.names)}
    calls = (each for each in tree.nodes if isinstance(each, ast.Call))
    for call in sorted(calls, key=lambda each: (each.lineno, each.col_offset)):
        name = aliases.get(last_name(call.func), last_name(call.func))
        name = "inline_ptx_hl" if name.endswith("_inline_ptx") else name
        if name not in _SIGNATURES or (name == "asm" and len(call.args) < 4):  # That is llvmlite's.
            continue
        if last_name(getattr(call.func, "value", call.func)) in ours:
            continue  # Our own `inline_ptx` is checked with its kernel.
        assumed = tree.assumed(call)
        results, exhaustive = variants(partial(_read, tree, call, name), assumed)
        tested = {name for each in assumed if isinstance(each, Question) for name in each.names}
        for statement, choices in results:
            # A condition on a name that is tested around the call may be ruled out there.
            made = [
                x
                for x in choices.made.items()
                if isinstance(x[0], Question) and not x[0].names & tested
            ]
            statement.decisions = frozenset(made)
        if results:
            yield Readings([statement for statement, _ in results], exhaustive)


def _arguments(call: ast.Call, name: str) -> dict[str, ast.expr]:
    signature = _RAW_PTX if name == "inline_ptx" and len(call.args) >= 3 else _SIGNATURES[name]
    starred = any(isinstance(each, ast.Starred) for each in call.args)
    found = {} if starred else dict(zip(signature.positional, call.args, strict=False))
    if signature.dialect is Dialect.NVVM and len(call.args) > len(signature.positional):
        found["**"] = call.args[-1]
    return found | {_KEYWORDS.get(x.arg or "", x.arg or "**"): x.value for x in call.keywords}


def _read(tree: Tree, call: ast.Call, name: str, choices: Choices) -> AsmStatement:
    arguments, keyword = _arguments(call, name), tree.file.span(call.func)
    dialect, unknown = _SIGNATURES[name].dialect, Text.at(UNKNOWN, keyword.start)
    text, constraints = (
        Evaluator(tree, choices).text(arguments[each]) if each in arguments else unknown
        for each in ("text", "constraints")
    )
    source = text.source(keyword.source, keyword.start)
    volatile = _has_side_effects(Evaluator(tree, choices), name, arguments)
    statement = AsmStatement(dialect, keyword, source, [], volatile)
    if dialect is Dialect.LLVM:
        _read_constraints(statement, constraints)
    else:
        _read_roles(statement, Evaluator(tree, choices), arguments)
    return statement


def _has_side_effects(evaluator: Evaluator, name: str, arguments: dict[str, ast.expr]) -> bool:
    """False only where MLIR is surely told that the statement is pure."""
    if _SIGNATURES[name] is _MLIR and "**" not in arguments:
        said = arguments.get("has_side_effects")
        return said is not None and getattr(evaluator.resolved(said), "value", True) is not False
    pure = arguments.get("is_pure")
    return pure is None or getattr(evaluator.resolved(pure), "value", False) is not True


def _read_constraints(statement: AsmStatement, constraints: Text) -> None:
    for found in re.finditer(r"[^,\s]+", constraints.characters):
        if UNKNOWN in found[0]:
            statement.more_operands = True
            return
        if not found[0].startswith("~"):
            start = constraints.origins[found.start()]
            statement.operands.append(Operand(found[0], start, found[0][0] in "=+"))


def _read_roles(
    statement: AsmStatement, evaluator: Evaluator, arguments: dict[str, ast.expr]
) -> None:
    """A list that is not written out has as many items as the text names."""
    for role, modifier in _ROLES.items():
        items = evaluator.items(arguments[role]) if role in arguments else []
        if items is None or "**" in arguments or "predicate" in arguments:
            named = re.findall(rf"\{{\${role}(\d{{1,3}})\}}", statement.text.text)
            letters = [UNKNOWN] * (max(map(int, named), default=-1) + 1)
            statement.more_operands = True
        else:
            # A constant among the inputs becomes a number, so only an output's type tells.
            types = (last_name(each) if role == "w" else "" for each in items)
            letters = [_TYPE_LETTERS.get(each, UNKNOWN) for each in types]
        for index, letter in enumerate(letters):
            name, start = f"{{${role}{index}}}", statement.keyword.start
            statement.operands.append(Operand(modifier + letter, start, bool(modifier), name))
