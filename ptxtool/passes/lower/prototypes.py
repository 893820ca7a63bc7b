"""Keeps the prototypes that a linker or a launch depends on.

The linker compares the types of parameters, but LLVM declares a device function's only as `.b32`,
`.b64` or bytes. It also makes every kernel visible, and ties `.explicitcluster` to a size.
Where that would change a prototype, the IR carries the source's as a comment in `module asm`.
The comment comes out in LLVM's PTX, and its declarations replace LLVM's, which have the same sizes.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from operator import gt
from typing import NamedTuple

from ptxtool.ir import TYPES, Function, Kind, Prototype, Space, Variable, leaves
from ptxtool.ir.printer import to_ptx
from ptxtool.passes.lower import abi
from ptxtool.passes.lower.dialect import NATIVE, Dialect
from ptxtool.passes.lower.names import escaped
from ptxtool.passes.lower.values import quoted
from ptxtool.passes.program import Program

_NOTE = re.compile(r"(?m)^\s*// prototype: (\.\w+ )?\.\w+ \((.*?)\) (\S+)\((.*)\)(.*)\n")
_HEAD = re.compile(
    r"(?m)^(\.\w+ )?\.(?:entry|func)\s+(?:\([^()]*\)\s*)?(?P<name>[\w$]+)\s*\([^()]*\)"
    r"(?:\s*\.\w+[ \d,]*$)*"
)
_CALL = re.compile(
    r"\{ // callseq (?:(?!// callseq)[\s\S])*?"
    r"\bcall(?:\.uni)?\s+(?:\(retval0\),\s*)?(?P<name>[%\w$]+),"
)
_DECLARATION = re.compile(
    r"(?<![\w.])\.param\s+(?:\.align (?P<align>\d+)\s+)?\.(?P<type>\w+)\s+(?:\.ptr[ .\w]*? )?"
    r"(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?(?=\s*(?:[,;)]|$))"
)


def exposed_functions(program: Program) -> set[str]:
    """The device functions that can be called other than by an LLVM call of their name."""
    names = {*program.aliases, *program.aliases.values()}
    symbols: list[object] = [*program.symbols.values()]
    for function in program.functions.values():
        symbols += function.symbols.values()
        if any(isinstance(each, Function) for each in function.symbols.values()):
            for inst in function.instructions:
                if inst.asm or inst.match.name != "call":
                    names.update(str(leaf) for each in inst.operands for leaf in leaves(each))
    for each in symbols:
        if isinstance(each, Variable) and each.initialiser:
            names.update(map(str, leaves(each.initialiser)))
    return {
        name
        for name, each in program.symbols.items()
        if isinstance(each, Function) and not each.kernel and (each.linkage or name in names)
    }


def declaration(formal: Variable, name: str) -> str:
    """A parameter in `.param`. The linker takes a vector or packed register for its bits."""
    if formal.space is Space.REG:
        several = formal.vector or formal.type.lanes > 1
        kind = TYPES[f"b{formal.size * 8}"] if several else formal.type
        formal = replace(formal, space=Space.PARAM, type=kind, vector=None, pointer=None)
    return to_ptx(replace(formal, name=name)).removesuffix(";")


def _has_abi(formal: Variable) -> bool:
    """Whether ptxas can pass it between modules, or through a pointer."""
    if formal.shape or formal.vector:
        return formal.space is Space.PARAM or formal.size in (2, 4, 8, 16)
    return formal.type.bits > 16 or formal.type.name in ("b8", "b16", "f16")


def _survives(formal: Variable, kernel: bool) -> bool:
    kind = formal.type
    if formal.shape:
        return kind.name == "b8"
    if kernel:
        whole = kind.kind in (Kind.BITS, Kind.UNSIGNED) or kind.name in ("f32", "f64")
        pointing = formal.pointer and not abi.kernel_type(formal, NATIVE).startswith("ptr")
        return whole and not pointing and not abi.in_memory(formal)
    natural = not formal.vector and formal.alignment == formal.size
    return natural and kind.bits in (32, 64) and kind.kind is not Kind.FLOAT


def is_retyped(callee: Function | Prototype) -> bool:
    """Whether LLVM's types for the parameters and result mean something else to their users."""
    formals = [*callee.results, *callee.parameters]
    kernel = isinstance(callee, Function) and callee.kernel
    linkable = kernel or (len(callee.results) < 2 and all(map(_has_abi, formals)))
    return linkable and not all(_survives(each, kernel) for each in formals)


def vectors_passed_as_b128(program: Program) -> Iterator[Variable]:
    """The vector registers that a kept prototype declares as `.b128`, which old PTX lacks."""
    exposed = exposed_functions(program)
    callees: list[object] = [each for name, each in program.symbols.items() if name in exposed]
    for function in program.functions.values():
        callees += [each for each in function.symbols.values() if isinstance(each, Prototype)]
    for callee in callees:
        if isinstance(callee, Function | Prototype) and is_retyped(callee):
            formals = (*callee.results, *callee.parameters)
            yield from (each for each in formals if each.space is Space.REG and each.size == 16)


def prototype_notes(program: Program, dialect: Dialect) -> Iterator[str]:
    """The lines of IR for the prototypes to keep. Refuses those that cannot be kept."""
    exposed = exposed_functions(program)
    for name, function in program.symbols.items():
        if not isinstance(function, Function) or not (function.kernel or name in exposed):
            continue
        if not function.kernel:
            abi.check_interface(function, dialect)
        tail = "".join(f" {to_ptx(each)}" for each in abi.unsaid(function))
        sized = function.tuning("reqnctapercluster") is not None
        if is_retyped(function) or tail or sized or (function.kernel and not function.linkage):
            results, parameters = (
                ", ".join(declaration(each, "_") for each in formals)
                for formals in (function.results, function.parameters)
            )
            head = f".{function.linkage} " * bool(function.linkage)
            head += ".entry" if function.kernel else ".func"
            text = f"// prototype: {head} ({results}) {escaped(name, dialect)}({parameters}){tail}"
            yield f"module asm {quoted(text)}"


class _Note(NamedTuple):
    linkage: str
    results: str
    name: str
    parameters: str
    directives: str

    def applied(self, text: str) -> str:
        """A head or a call with these declarations, unless the IR was edited to take others."""
        found = sorted(_DECLARATION.finditer(text), key=_position)
        wanted = list(_DECLARATION.finditer(f"{self.parameters}, {self.results}"))
        if list(map(_size, found)) != list(map(_size, wanted)):
            return text
        # LLVM aligns a private function's parameters further once nothing takes its address.
        if any(map(gt, map(_alignment, found), map(_alignment, wanted))) and not self.linkage:
            return text
        new = {
            old[0]: re.sub(r" _(?=\[|$)", f" {old['name']}", each[0])
            for old, each in zip(found, wanted, strict=True)
        }
        return _DECLARATION.sub(lambda old: new[old[0]], text)


def _position(declared: re.Match[str]) -> tuple[bool, int]:
    """Parameters in the order of their numbers, and then the result."""
    name = declared["name"]
    return name.endswith("retval0"), len(name)


def _size(declared: re.Match[str]) -> int:
    return TYPES[declared["type"]].size * int(declared["count"] or 1)


def _alignment(declared: re.Match[str]) -> int:
    return int(declared["align"] or TYPES[declared["type"]].size)


def restore_prototypes(ptx: str) -> str:
    """LLVM's PTX with the prototypes that its comments give, at each declaration and call."""
    kept = {each[2]: _Note(*each) for each in _NOTE.findall(ptx)}
    if not kept:
        return ptx

    def head(found: re.Match[str]) -> str:
        if not (note := kept.get(found["name"])):
            return found[0]
        text = note.applied(found[0]).replace("\n.explicitcluster", "")
        text += note.directives.replace(" .", "\n.")
        return text if note.linkage else text.removeprefix(".visible ")

    def call(found: re.Match[str]) -> str:
        return kept[found["name"]].applied(found[0]) if found["name"] in kept else found[0]

    return _CALL.sub(call, _HEAD.sub(head, _NOTE.sub("", ptx)))
