"""CUDA C++ in a Python string, as NVRTC, CuPy and `load_inline` take it.

Such a string is often a template that is filled in somewhere else. Whatever looks like a field is
therefore unknown text: those of `format`, `%`, `string.Template` and Jinja, and any word that the
file passes to `replace`. Docstrings, and strings that are only compared, are left out.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from ptxtool.diagnostics import Source
from ptxtool.embedded.python.calls import last_name
from ptxtool.embedded.python.strings import (
    FORMAT_FIELD,
    PERCENT_FIELD,
    Evaluator,
    Text,
    Tree,
    characters_of,
)
from ptxtool.embedded.variants import Choices

_ASM = re.compile(r"\b(?:asm|__asm|__asm__|[A-Z_]*ASM)\b[\w\s]*+(?:[($%{]|\Z)|#\s*define\b.*asm")
_ONLY_READS = re.compile(r"assert\w*|r?find|count|index|startswith|endswith|replace|print")
_OTHER_FIELDS = (
    r"\{\{\s*[\w.]+(?:[|(\[ ][^{}\"\n;]*)?\}\}|\{%-?\s.*?%\}|\$\{[^{}]*\}|\$[a-z]\w*|@\w+@"
)
_NAMED_FIELD = r"\{[A-Za-z_]\w*\}"


def cuda_sources(tree: Tree) -> Iterator[Source]:
    """Each string that holds an asm statement."""
    constants = (each for each in tree.nodes if isinstance(each, ast.Constant))
    wholes = {_whole(tree, each) for each in constants if _ASM.search(characters_of(each))}
    if not wholes:
        return
    uses, fields = _template_uses(tree)
    names = (each for each in tree.nodes if isinstance(each, ast.Name | ast.Attribute))
    for each in (x for x in names if isinstance(x.ctx, ast.Load)):
        uses[last_name(each)].add("looked at" if _is_looked_at(tree, each) else "used")
    for node in sorted(wholes, key=lambda each: (each.lineno, each.col_offset)):
        parent = tree.parents[node]
        own = uses[last_name(parent.targets[0])] if isinstance(parent, ast.Assign) else set()
        if not _is_looked_at(tree, node) and ("used" in own or "looked at" not in own):
            text = Evaluator(tree, Choices({}, []), follow_names=False).text(node)
            yield _without_fields(text, own).filled(fields).source(tree.file.source, 0)


def _is_looked_at(tree: Tree, node: ast.expr) -> bool:
    """Whether a string is a docstring, a message, a pattern, or something to compare with."""
    parent = tree.parents[node]
    if isinstance(parent, ast.Tuple | ast.List | ast.Set):
        return _is_looked_at(tree, parent)
    if isinstance(parent, ast.Dict):
        return node in parent.keys
    if isinstance(parent, ast.Call) and node is not parent.func:
        name, owner = last_name(parent.func), last_name(getattr(parent.func, "value", node))
        replacement = name in ("replace", "sub") and parent.args[1:2] == [node]
        raised = isinstance(tree.parents[parent], ast.Raise)
        return not replacement and (raised or owner == "re" or bool(_ONLY_READS.fullmatch(name)))
    return isinstance(parent, ast.Expr | ast.Compare | ast.Assert)


def _whole(tree: Tree, node: ast.expr) -> ast.expr:
    """The expression that puts a string together from this literal and others."""
    for parent, child in tree.enclosing(node):
        formatted = isinstance(parent, ast.Attribute) and parent.attr == "format"
        if isinstance(parent, ast.JoinedStr | ast.BinOp) or getattr(parent, "func", None) is child:
            assert isinstance(parent, ast.expr)
            node = parent
        elif not formatted:
            break
    return node


def _template_uses(tree: Tree) -> tuple[dict[str, set[str]], re.Pattern[str]]:
    """The methods, or `%`, that each name is used with, and a pattern for other kinds of field."""
    uses: dict[str, set[str]] = defaultdict(set)
    fields = {_OTHER_FIELDS: None, _NAMED_FIELD: None}
    keys = [key for each in tree.nodes if isinstance(each, ast.Dict) for key in each.keys if key]
    for each in tree.nodes:
        if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mod):
            uses[last_name(each.left)].add("%")
        elif isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
            uses[last_name(each.func.value)].add(each.func.attr)
            if each.func.attr == "replace" and each.args:
                literal = isinstance(each.args[0], ast.Constant)
                olds = [each.args[0]] if literal else keys
                for old in (characters_of(x) for x in olds if isinstance(x, ast.Constant)):
                    if re.search(r"\w" if literal else r"[A-Z]{2}|[<{$@]", old):
                        fields[re.escape(old) if len(old) > 3 else rf"\b{re.escape(old)}\b"] = None
    return uses, re.compile("|".join(fields))


def _without_fields(text: Text, uses: set[str]) -> Text:
    """What `format` or `%` would make of a string that seems meant for either."""
    bare = FORMAT_FIELD.sub("", text.characters)
    if uses & {"format", "format_map"} or ("{{" in text.characters and not set("{}") & set(bare)):
        return text.filled(FORMAT_FIELD)
    if "%" in uses or re.search(r"%%\d|%\(\w+\)[sd]", text.characters):
        return text.filled(PERCENT_FIELD)
    return text
