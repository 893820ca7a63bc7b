"""Variables that live outside functions, with their initialisers."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ptxtool.ir import (
    Function,
    Generic,
    Integer,
    Kind,
    Masked,
    Name,
    Offset,
    Operand,
    Real,
    Space,
    Variable,
    leaves,
)
from ptxtool.ir.printer import to_ptx
from ptxtool.passes.lower.abi import function_type, not_in_llvm, not_portable
from ptxtool.passes.lower.dialect import Dialect
from ptxtool.passes.lower.metadata import Metadata
from ptxtool.passes.lower.names import escaped, global_name
from ptxtool.passes.lower.values import (
    ADDRESS_SPACES,
    LlvmValue,
    address_space,
    constant,
    quoted,
    real_bits,
)
from ptxtool.passes.program import Program

_LINKAGES = {None: "internal ", "visible": "", "weak": "weak ", "common": "common "}
_HANDLES = {"texref": "texture", "surfref": "surface"}


class _AddressByte(NamedTuple):
    """One of the eight bytes of an address."""

    address: LlvmValue
    number: int


def linkage(symbol: Variable | Function) -> str:
    """The word, with a space after it, that gives a definition its linkage."""
    return _LINKAGES[symbol.linkage]


def is_foreign(variable: Variable) -> bool:
    """Whether LLVM is not told of it: it is declared, and always named, in assembly text."""
    return variable.type.kind is Kind.OPAQUE or variable.unified is not None


def _retyped(pointer: LlvmValue, kind: str) -> LlvmValue:
    """A constant pointer as another type of the same address space."""
    return pointer if pointer.type == kind else LlvmValue(kind, f"bitcast ({pointer} to {kind})")


def _is_from_front_end(program: Program) -> bool:
    """Whether it has registers that are declared to be pointers, which PTX text cannot say."""
    return any(
        isinstance(each, Variable) and each.space is Space.REG and each.pointer
        for function in program.functions.values()
        for each in function.symbols.values()
    )


class Variables:
    """Gives each variable and function its LLVM global, and writes the variables' definitions."""

    def __init__(self, program: Program, metadata: Metadata, dialect: Dialect) -> None:
        self.dialect = dialect
        self.from_front_end = _is_from_front_end(program)
        self._program = program
        self._metadata = metadata
        self._taken = dict.fromkeys(program.symbols, 0)
        self._names: dict[Variable, str] = {}
        self._types: dict[Variable, str] = {}
        self._dynamic: Variable | None = None
        self._dynamic_alignment = 1
        variables = [each for each in program.symbols.values() if isinstance(each, Variable)]
        dynamic = [each for each in variables if each.is_dynamic_shared]
        # A Python kernel's dynamic arrays start together. In PTX, each has its own alignment.
        self._apart = len(dynamic) > 1 and not self.from_front_end
        in_bodies = (each for body in program.functions.values() for each in body.symbols.values())
        in_global = {
            each
            for each in (*variables, *in_bodies)
            if isinstance(each, Variable) and each.space is Space.GLOBAL
        }
        self._neighbours = len(in_global) > 1 and not self.from_front_end
        self._refuse_cycles()
        for variable in variables:
            if variable.space in ADDRESS_SPACES:
                self._add(variable, variable.name)

    def _add(self, variable: Variable, name: str) -> Variable:
        if variable.is_dynamic_shared and not self._apart:
            self._dynamic_alignment = max(self._dynamic_alignment, variable.alignment)
            if self._dynamic:
                return self._dynamic
            self._dynamic = variable
        self._names[variable] = global_name(name, self.dialect)
        return variable

    def has(self, variable: Variable) -> bool:
        """Whether a variable is one of the module's."""
        return variable in self._names

    def overlaps(self, variable: Variable) -> bool:
        """Whether it, or an offset from it, may be another global. LLVM rules that out."""
        if variable.space is Space.GLOBAL:
            return self._neighbours
        return self._apart and variable.is_dynamic_shared

    def function(self, name: str) -> Function:
        """The function of that name."""
        found = self._program.symbols[name]
        assert isinstance(found, Function)
        return found

    def callee(self, function: Function) -> LlvmValue:
        """A function's global. Old LLVMs have no aliases, so for them it is the aliasee's."""
        kind = self.dialect.pointer(0, function_type(function, self.dialect))
        aliasee = self.dialect.portable and self._program.aliases.get(function.name)
        if aliasee:
            return _retyped(self.callee(self.function(aliasee)), kind)
        return LlvmValue(kind, global_name(function.name, self.dialect))

    def pointer(self, symbol: Variable | Function) -> LlvmValue:
        """The address of a function, or of a variable in its own state space."""
        if isinstance(symbol, Function):
            return _retyped(self.callee(symbol), self.dialect.generic)
        variable = self._defined(symbol)
        # Only where it is used: Numba puts an unused one into every module.
        if self.dialect.portable and variable.linkage == "common":
            what = "a use of `.common`: LLVM 14 and 18 make it `.weak`, and sizes no longer merge"
            raise not_portable(variable.span, what, "make one `.visible` and the others `.extern`")
        return _retyped(self._global(variable), self.dialect.pointer(symbol.space))

    def _global(self, variable: Variable) -> LlvmValue:
        if self.dialect.portable and variable not in self._types:
            self._types[variable] = "i64" if is_foreign(variable) else self._contents(variable).type
        kind = self.dialect.pointer(variable.space, self._types.get(variable, ""))
        return LlvmValue(kind, self._names[variable])

    def _defined(self, symbol: Variable) -> Variable:
        """The variable whose global it has. One that a body declares gets its own at first use."""
        if symbol in self._names:
            return symbol
        outer = self._program.symbols.get(symbol.name)
        if symbol.linkage == "extern" and isinstance(outer, Variable) and outer in self._names:
            return outer
        name = stem = symbol.name.replace("%", "_")
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}${self._taken[stem]}"
        self._taken[name] = 0
        return self._add(symbol, name)

    def _address(self, operand: Operand, holder: Variable) -> LlvmValue:
        base = operand.base if isinstance(operand, Generic | Offset) else operand
        name = base.name if isinstance(base, Name) else ""
        # LLVM would write an alias here as a variable's generic address.
        symbol = self._program.symbols.get(self._program.aliases.get(name, name))
        if symbol is None or (isinstance(symbol, Variable) and is_foreign(symbol)):
            raise not_in_llvm(holder.span, f"`{operand}` in an initialiser")
        address = self.pointer(symbol)
        if isinstance(operand, Generic | Offset) and operand.offset:
            moved = f"getelementptr (i8, {address}, {constant('i64', operand.offset.value)})"
            address = LlvmValue(address.type, moved)
        return self._generic(address) if isinstance(operand, Generic) else address

    def _generic(self, address: LlvmValue) -> LlvmValue:
        kind = self.dialect.generic
        return (
            address
            if address.type == kind
            else LlvmValue(kind, f"addrspacecast ({address} to {kind})")
        )

    def _bytes(self, operand: Operand, holder: Variable) -> list[int | _AddressByte]:
        """One scalar of an initialiser."""
        size, first = holder.type.size, 0
        if isinstance(operand, Masked):
            size, first = 1, max(operand.mask.value.bit_length() // 8 - 1, 0)
            operand = operand.operand
        found: list[int | _AddressByte]
        if isinstance(operand, Integer | Real):
            bits = operand.value if isinstance(operand, Integer) else real_bits(operand, size * 8)
            found = [bits >> 8 * n & 0xFF for n in range(first, first + size)]
        else:
            address = self._address(operand, holder)
            found = [_AddressByte(address, n) for n in range(first, first + size)]
        return found + [0] * (holder.type.size - size)

    def _contents(self, variable: Variable) -> LlvmValue:
        """Runs of bytes, zeros and addresses, in a packed structure if there are several."""
        if variable.linkage == "extern" or variable.space in (Space.SHARED, Space.LOCAL):
            return LlvmValue(f"[{variable.size} x i8]", "undef")
        run = [byte for each in variable.initial_values() for byte in self._bytes(each, variable)]
        parts, end = _joined(run, variable), len(run)
        if end < variable.size or not parts:
            parts.append(LlvmValue(f"[{variable.size - end} x i8]", "zeroinitializer"))
        starts = [
            n for n, byte in enumerate(run) if isinstance(byte, _AddressByte) and not byte.number
        ]
        # LLVM 14 prints such data as whole words. With an odd size, ptxas refuses them.
        if self.dialect.portable and any(n % 8 for n in starts) and variable.size % 8 == 0:
            raise not_portable(variable.span, "an unaligned address here: LLVM 14 would drop it")
        # It aborts on a generic address with an offset, unless that is part of a structure.
        if len(parts) == 1 and not (self.dialect.portable and starts):
            return parts[0]
        kinds, values = ", ".join(part.type for part in parts), ", ".join(map(str, parts))
        return LlvmValue(f"<{{ {kinds} }}>", f"<{{ {values} }}>")

    def _handle(self, variable: Variable) -> str:
        """A texture or surface as a global, because libNVVM drops `module asm`."""
        kind = _HANDLES.get(variable.type.name)
        if not kind or variable.initialiser or variable.linkage == "extern":
            what = "this declaration: libNVVM drops the `module asm` that would hold it"
            raise not_portable(variable.span, what)
        pointer = self._global(variable)
        self._metadata.annotate(pointer, kind)
        return f"{pointer.text} = {linkage(variable)}addrspace(1) global i64 0, align 8"

    def _definition(self, variable: Variable) -> str:
        if is_foreign(variable):
            return self._handle(variable)
        pointer, contents = self._global(variable), self._contents(variable)
        space = f"addrspace({address_space(pointer.type)})"
        align = self._dynamic_alignment if variable is self._dynamic else variable.alignment
        if variable.managed:
            self._metadata.annotate(pointer, "managed")
        if variable.linkage == "extern":
            return f"{pointer.text} = external {space} global {contents.type}, align {align}"
        # The host, or another thread, may write it: LLVM must not fold a load to the initialiser.
        kind = f"{linkage(variable)}{space} externally_initialized global"
        return f"{pointer.text} = {kind} {contents}, align {align}"

    def _refuse_cycles(self) -> None:
        """LLVM prints a variable after all that it points to, and aborts if it cannot."""
        symbols = self._program.symbols
        uses = {
            each: [symbols.get(str(name)) for name in leaves(each.initialiser)]
            for each in symbols.values()
            if isinstance(each, Variable) and each.initialiser
        }
        try:
            TopologicalSorter(uses).prepare()
        except CycleError as error:
            span = error.args[1][0].span
            raise not_in_llvm(span, "an initialiser that leads back to its own variable") from None

    def lines(self) -> list[str]:
        """The definitions, once every function has been lowered."""
        lines, kept = [], []
        for symbol in self._program.symbols.values():
            if isinstance(symbol, Variable) and is_foreign(symbol) and not self.dialect.portable:
                text = to_ptx(replace(symbol, name=escaped(symbol.name, self.dialect)))
                lines.append(f"module asm {quoted(text.strip())}")
        for variable in list(self._names):
            if self.dialect.portable or not is_foreign(variable):
                lines.append(self._definition(variable))
                # Even unused, a dynamic array's alignment moves the start of them all.
                if variable.linkage is None or variable.is_dynamic_shared:
                    kept.append(str(self._generic(self.pointer(variable))))
        if kept:
            array = f"[{len(kept)} x {self.dialect.generic}] [{', '.join(kept)}]"
            lines.append(f'@llvm.compiler.used = appending global {array}, section "llvm.metadata"')
        return lines


def _joined(run: list[int | _AddressByte], holder: Variable) -> list[LlvmValue]:
    """Bytes as strings, with each address made whole."""
    parts, plain, index = [], bytearray(), 0
    while index <= len(run):
        item = run[index] if index < len(run) else None
        if isinstance(item, int):
            plain.append(item)
            index += 1
            continue
        if plain:
            parts.append(LlvmValue(f"[{len(plain)} x i8]", f"c{quoted(bytes(plain))}"))
            plain.clear()
        if item:
            if run[index : index + 8] != [_AddressByte(item.address, n) for n in range(8)]:
                raise not_in_llvm(holder.span, "an initialiser that holds part of an address")
            parts.append(item.address)
        index += 8
    return parts
