"""Lowers a whole program, and restores in LLVM's PTX what the IR could not express."""

import re
from typing import NamedTuple

from ptxtool.ir import Function, Pragma, Target, TargetDirective, Version
from ptxtool.passes.flatten import flattened
from ptxtool.passes.lower import abi
from ptxtool.passes.lower.abi import not_in_llvm
from ptxtool.passes.lower.dialect import Dialect
from ptxtool.passes.lower.function import FunctionLowering, forbids_unrolling
from ptxtool.passes.lower.function_emitter import FunctionEmitter
from ptxtool.passes.lower.instructions import LoweringChoice
from ptxtool.passes.lower.machine import Machine
from ptxtool.passes.lower.metadata import Metadata
from ptxtool.passes.lower.names import global_name, restore_names
from ptxtool.passes.lower.prototypes import (
    prototype_notes,
    restore_prototypes,
    vectors_passed_as_b128,
)
from ptxtool.passes.lower.values import quoted
from ptxtool.passes.lower.variables import Variables
from ptxtool.passes.modernise import modernised
from ptxtool.passes.program import Program

TRIPLE = "nvptx64-nvidia-cuda"
_NVVM_IR_VERSION = "!{i32 2, i32 0, i32 3, i32 2}"
"""2.0, with debug information of 3.2. libNVVM takes no module that does not state it."""
_B128 = Machine(Target(70), Version(8, 3))
"""The first that has the type."""


class PtxHeader(NamedTuple):
    """The `.version` and `.target` that IR is meant for, kept in comments at its top."""

    version: Version
    target: Target
    independent_samplers: bool = False

    @classmethod
    def of(cls, program: Program) -> "PtxHeader":
        """A program's own header."""
        directives = [s for s in program.module.statements if isinstance(s, TargetDirective)]
        independent = any("texmode_independent" in each.names for each in directives)
        return cls(program.version, program.target, independent)

    @property
    def machine(self) -> Machine:
        """What LLVM compiles for in its place."""
        return Machine.nearest(self.target, self.version)

    def __str__(self) -> str:
        options = ", texmode_independent" * self.independent_samplers
        return f"; .version {self.version}\n; .target {self.target}{options}"

    def restore(self, ptx: str) -> str:
        """LLVM's PTX under this header, and with names and prototypes as they were."""
        version = max(self.version, self.machine.version, self.target.least_version)
        lines = str(self._replace(version=version)).replace("; ", "")
        ptx = re.sub(r"(?m)^\.version .*\n\.target .*", lines, ptx, count=1)
        return restore_names(restore_prototypes(ptx))


class Lowered(NamedTuple):
    """LLVM IR, and how each instruction came into it."""

    text: str
    header: PtxHeader
    choices: list[LoweringChoice]


def _header(program: Program, dialect: Dialect) -> PtxHeader:
    """The program's header, with a version that has the types of its kept prototypes."""
    header = PtxHeader.of(program)
    vector = None if dialect.portable else next(vectors_passed_as_b128(program), None)
    if vector is None:
        return header
    if header.target.number < _B128.target.number:
        what = f"a 128-bit vector parameter that is passed by the ABI, below {_B128.target}"
        raise not_in_llvm(vector.span, what)
    return header._replace(version=max(header.version, _B128.version))


def _declaration(function: Function, dialect: Dialect) -> str:
    listed = ", ".join(abi.parameter_text(p, dialect, function.kernel) for p in function.parameters)
    head = f"{abi.result_text(function, dialect)} {global_name(function.name, dialect)}({listed})"
    return f"declare {'ptx_kernel ' * function.kernel}{head} {abi.attributes(function, dialect)}"


def _alias(alias: Function, aliasee: str, variables: Variables) -> str:
    """In the portable dialect, other modules get a function that passes its arguments on."""
    dialect = variables.dialect
    name = global_name(alias.name, dialect)
    if not dialect.portable:
        visibility = "" if alias.linkage else "internal "  # To ptxas an alias is never weak.
        kind = abi.function_type(alias, dialect)
        return f"{name} = {visibility}alias {kind}, ptr {global_name(aliasee, dialect)}"
    if not alias.linkage:
        return ""
    result = abi.result_type(alias, dialect)
    listed = ", ".join(
        f"{abi.passed_type(p, dialect)} %p{n}" for n, p in enumerate(alias.parameters)
    )
    call = f"call {result} {variables.callee(alias).text}({listed}) convergent nobuiltin"
    body = f"%result = {call}\n  ret {result} %result" if alias.results else f"{call}\n  ret void"
    return f"define {result} {name}({listed}) {abi.attributes(alias, dialect)} {{\n  {body}\n}}"


def _pragmas(program: Program) -> list[Pragma]:
    return [each for each in program.module.statements if isinstance(each, Pragma)]


def _preamble(program: Program, header: PtxHeader, dialect: Dialect) -> list[str]:
    """The header, LLVM's target, and the module's pragmas; `nounroll` goes on each loop instead."""
    lines = [str(header), f'target datalayout = "{dialect.layout}"', f'target triple = "{TRIPLE}"']
    texts = [text for each in _pragmas(program) for text in each.strings if text != "nounroll"]
    return lines + ["module asm " + quoted(f'.pragma "{text}";') for text in texts]


def _functions(
    program: Program, machine: Machine, variables: Variables, metadata: Metadata, use_tables: bool
) -> tuple[list[str], list[LoweringChoice]]:
    """Each function's definition, alias or declaration, and how the instructions were lowered."""
    unrolls = not any(map(forbids_unrolling, _pragmas(program)))
    texts, choices, dialect = [], [], variables.dialect
    intrinsics: dict[str, str] = {}
    for name, symbol in program.symbols.items():
        if isinstance(symbol, Function) and symbol.kernel and dialect.portable:
            for annotation in abi.annotations(symbol).items():
                metadata.annotate(variables.callee(symbol), *annotation)
        if name in program.functions:
            emitter = FunctionEmitter(program.functions[name], variables, machine)
            lowering = FunctionLowering(emitter, metadata, use_tables, unrolls)
            texts.append(lowering.text())
            choices += lowering.choices
            intrinsics |= emitter.declarations
        elif isinstance(symbol, Function):
            aliasee = program.aliases.get(name)
            texts.append(
                _alias(symbol, aliasee, variables) if aliasee else _declaration(symbol, dialect)
            )
    return [*texts, "\n".join(intrinsics.values())], choices


def lower_program(program: Program, *, use_tables: bool = True, portable: bool = False) -> Lowered:
    """The IR of a valid program. Without `use_tables`, asm stands in for most NVVM intrinsics."""
    program = modernised(flattened(program, not_in_llvm), not_in_llvm)
    dialect = Dialect(portable)
    header = _header(program, dialect)
    metadata = Metadata(program.module, dialect)
    if portable:
        metadata.name("nvvmir.version", _NVVM_IR_VERSION)
    variables = Variables(program, metadata, dialect)
    functions, choices = _functions(program, header.machine, variables, metadata, use_tables)
    preamble = "\n".join([*_preamble(program, header, dialect), *prototype_notes(program, dialect)])
    definitions = "\n".join(variables.lines())
    sections = [preamble, definitions, *functions, "\n".join(metadata.lines())]
    return Lowered("\n\n".join(filter(None, sections)) + "\n", header, choices)
