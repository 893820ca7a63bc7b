"""Writes one function's LLVM instructions: names, blocks, casts, and the values of registers.

Within a block a register is simply its latest value. It gets a stack slot only if some block
reads it before writing it, and LLVM's first pass turns those slots into phi nodes.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ptxtool.passes.lower.dialect import Dialect
from ptxtool.passes.lower.values import (
    CONSTRAINTS,
    FLOATS,
    LlvmValue,
    address_space,
    constant,
    is_pointer,
    mangled,
    signed,
    width,
)

_KEEPS_FIRST = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}


class Register(NamedTuple):
    """A scalar register, or one element of a vector one. `bits` is its declared width."""

    name: str
    type: str
    bits: int


class Emitter:
    """The body of a function, as it is being written."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.declarations: dict[str, str] = {}
        """Of the intrinsics that it calls, in the portable dialect."""
        self.entry: list[str] = []
        self.lines: list[str | tuple[Register, LlvmValue]] = []
        self.block = ""
        self.stem = "t"
        """What new values are named after."""
        self.location = ""
        """The `, !dbg` that ends each line."""
        self.conditional = False
        """Whether the lines being written may be skipped, so that later ones cannot use them."""
        self.speculatable = True
        self.called: list[str] = []
        self.mixes_types = dialect.portable
        """Whether LLVM might see one place in memory as both an integer and a float."""
        self.opaque: set[LlvmValue] = set()
        """The results of asm and NVVM intrinsics. Some may not be copied until they are awaited."""
        self._counts: dict[str, int] = {}
        self._slots: dict[Register, LlvmValue] = {}
        self._latest: dict[Register, LlvmValue] = {}
        self._unsaved: dict[Register, LlvmValue] = {}

    def fresh(self, stem: str) -> str:
        """A name for a value or block that nothing else in the function has."""
        if not stem.isidentifier() or not stem.isascii() or len(stem) > 200:
            stem = re.sub(r"^(?=\d|$)|[^\w$.]", "_", stem.lstrip("%")[:200], flags=re.ASCII)
        count = self._counts.get(stem, 0)
        self._counts[stem] = count + 1
        return f"%{stem}.{count}" if count else f"%{stem}"

    def do(self, text: str) -> None:
        """An instruction that has no result."""
        self.speculatable = False
        self.lines.append(f"  {text}{self.location}")

    def let(self, kind: str, text: str) -> LlvmValue:
        """An instruction with a result of that type."""
        name = self.fresh(self.stem)
        self.lines.append(f"  {name} = {text}{self.location}")
        return LlvmValue(kind, name)

    def at_entry(self, stem: str, kind: str, text: str) -> LlvmValue:
        """An instruction that runs once, before all others."""
        name = self.fresh(stem)
        self.entry.append(f"  {name} = {text}")
        return LlvmValue(kind, name)

    def binary(self, operation: str, left: LlvmValue, right: LlvmValue | int) -> LlvmValue:
        """`add`, `fmul` and the like."""
        right = right if isinstance(right, LlvmValue) else constant(left.type, right)
        if operation in ("shl", "mul"):
            left = self._unextended(left)
        if operation == "mul":
            right = self._unextended(right)
        result = self.let(left.type, f"{operation} {left}, {right.text}")
        return self._unextended(result) if operation == "ashr" else result

    def _unextended(self, value: LlvmValue) -> LlvmValue:
        """A value that LLVM 14 cannot take for a sign extension.

        It makes `sext(x) << 31` a `mul.wide.s32` by 2 ** 31, which that reads as negative, and
        likewise at 16 bits. It folds shifts, products and sums into that shift, and finds
        extensions in other arithmetic, so both the extensions and what is scaled are hidden.
        """
        exposed = self.dialect.portable and value.type in ("i32", "i64") and value.bits is None
        return self.hidden(value) if exposed else value

    def compare(self, operation: str, left: LlvmValue, right: LlvmValue | int) -> LlvmValue:
        """`icmp slt` and the like, on scalars."""
        return LlvmValue("i1", self.binary(operation, left, right).text)

    def select(self, condition: LlvmValue, yes: LlvmValue, no: LlvmValue) -> LlvmValue:
        """One of two values of the same type."""
        return self.let(yes.type, f"select {condition}, {yes}, {no}")

    def call(
        self,
        kind: str,
        name: str,
        arguments: Sequence[LlvmValue],
        memory: str = "none",
        marks: str = "",
    ) -> LlvmValue:
        """A call of `llvm.NAME`. Left undeclared, it has its name and types checked by LLVM 22."""
        self.called.append(f"llvm.{name}")
        self.speculatable &= memory == "none" and not marks
        if self.dialect.portable:
            types = ", ".join(each.type for each in arguments)
            self.declarations[name] = f"declare {kind} @llvm.{name}({types})"
        # Folding it, LLVM would round a tiny result up to a normal one, where a GPU flushes it.
        attributes = marks + "nobuiltin " * (".ftz" in name) + self.dialect.effects(memory)
        text = f"call {kind} @llvm.{name}({', '.join(map(str, arguments))}) {attributes}"
        if kind == "void":
            self.do(text)
            return LlvmValue(kind, "")
        return self.let(kind, text)

    def apply(self, name: str, *arguments: LlvmValue) -> LlvmValue:
        """A pure intrinsic that is overloaded on the type of its result and first argument."""
        kind = arguments[0].type
        return self.call(kind, f"{name}.{mangled(kind)}", arguments)

    def extreme(self, name: str, a: LlvmValue, b: LlvmValue) -> LlvmValue:
        """`smin`, `umax` and the like."""
        if self.dialect.portable:
            return self.select(self.compare(f"icmp {_KEEPS_FIRST[name]}", a, b), a, b)
        return self.apply(name, a, b)

    def freeze(self, value: LlvmValue) -> LlvmValue:
        """What was loaded from the stack. If it was never written, a branch on it is undefined."""
        kind = value.type
        if not self.dialect.portable:
            return self.let(kind, f"freeze {value}")
        if kind[0] == "<":
            count, part = kind[1:-1].split(" x ")
            return self.pack([self.freeze(self.element(value, n, part)) for n in range(int(count))])
        if kind == "i128":
            return self.convert(self.freeze(self.convert(value, "<2 x i64>")), kind)
        return self.convert(self.hidden(self.convert(value, "i16" if kind == "i8" else kind)), kind)

    def hidden(self, value: LlvmValue) -> LlvmValue:
        """A copy of which LLVM knows nothing. It is a `mov`, which ptxas removes."""
        return self.let(value.type, self._copy(value, value.type))

    def hidden_pointer(self, pointer: LlvmValue) -> LlvmValue:
        """The same address, which LLVM cannot trace to an object or to another address space."""
        return self.convert(self.hidden(self.convert(pointer, "i64")), pointer.type)

    def hidden_at_entry(self, value: LlvmValue) -> LlvmValue:
        """Such a copy of an argument."""
        return self.at_entry(value.text, value.type, self._copy(value, value.type))

    def _copy(self, value: LlvmValue, kind: str) -> str:
        callee = f"@llvm.nvvm.move.{kind}"
        if self.dialect.portable:
            letters = f"={CONSTRAINTS[kind]},{CONSTRAINTS[value.type]}"
            callee = f'asm "mov.b{width(kind)} $0, $1;", "{letters}"'
        return f"call {kind} {callee}({value}) {self.dialect.effects('none')}"

    def cast(self, operation: str, value: LlvmValue, kind: str) -> LlvmValue:
        """One conversion instruction."""
        return self.let(kind, f"{operation} {value} to {kind}")

    def convert(self, value: LlvmValue, kind: str, extend_sign: bool = False) -> LlvmValue:
        """The same bits as another type, cut or extended to its width."""
        if value.type == kind:
            return value
        have, want = width(value.type), width(kind)
        if value.bits is not None:
            return constant(kind, signed(value.bits, have) if extend_sign else value.bits)
        if is_pointer(value.type):
            return self.convert(self.cast("ptrtoint", value, f"i{min(have, want)}"), kind)
        if is_pointer(kind):
            return self.cast("inttoptr", self.convert(value, f"i{have}"), kind)
        if have == want:
            return self._reinterpreted(value, kind)
        operation = "trunc" if want < have else "sext" if extend_sign else "zext"
        resized = self.cast(operation, self.convert(value, f"i{have}"), f"i{want}")
        if have in (8, 16) and want == 32:
            # LLVM would narrow the arithmetic that follows to 16 bits, which a GPU has to emulate.
            resized = self.hidden(resized)
        elif operation == "sext":
            resized = self._unextended(resized)
        return self.convert(resized, kind)

    def _reinterpreted(self, value: LlvmValue, kind: str) -> LlvmValue:
        """A value as another type of its width.

        LLVM makes `neg` or `abs`, which change a NaN, of any integer arithmetic on a float's bits
        that comes to the same. Its back end does so if it sees the result become a float again.
        Its optimiser needs only to see the float, and libNVVM refuses `noimplicitfloat`.
        """
        integer, to_float = f"i{width(kind)}", kind in FLOATS.values()
        if self.dialect.portable and (to_float or value.type in FLOATS.values()):
            if integer in (value.type, kind):
                return self.let(kind, self._copy(value, kind))
            return self.convert(self.convert(value, integer), kind)
        if to_float and value not in self.opaque:
            value = self.hidden(self.convert(value, integer))
        return self.cast("bitcast", value, kind)

    def in_memory(self, kind: str) -> str:
        """The type to load or store. LLVM would hand a stored integer on to a load of a float."""
        return f"i{width(kind)}" if self.mixes_types and kind in FLOATS.values() else kind

    def pack(self, elements: list[LlvmValue]) -> LlvmValue:
        """A vector of values of one type."""
        whole = LlvmValue(f"<{len(elements)} x {elements[0].type}>", self.dialect.unset)
        for index, element in enumerate(elements):
            whole = self.let(whole.type, f"insertelement {whole}, {element}, i32 {index}")
        return whole

    def element(self, whole: LlvmValue, index: int, kind: str) -> LlvmValue:
        """One part, which has that type, of a vector or structure."""
        if whole.type[0] == "{":
            return self.let(kind, f"extractvalue {whole}, {index}")
        return self.let(kind, f"extractelement {whole}, i32 {index}")

    def displace(self, pointer: LlvmValue, offset: LlvmValue | int) -> LlvmValue:
        """A pointer moved by some bytes."""
        if offset == 0:
            return pointer
        by = offset if isinstance(offset, LlvmValue) else constant("i64", offset)
        return self.let(pointer.type, f"getelementptr i8, {pointer}, {by}")

    def pointing(self, pointer: LlvmValue, to: str) -> LlvmValue:
        """A pointer as the dialect needs it to reach something of that type."""
        kind = self.dialect.pointer(address_space(pointer.type), to)
        return pointer if kind == pointer.type else self.cast("bitcast", pointer, kind)

    def load(self, kind: str, pointer: LlvmValue, after: str, before: str = "") -> LlvmValue:
        """A load, with the words that stand before and after its operands."""
        held = self.in_memory(kind)
        loaded = self.let(held, f"load {before}{held}, {self.pointing(pointer, held)}{after}")
        return self.convert(loaded, kind)

    def store(self, value: LlvmValue, pointer: LlvmValue, after: str, before: str = "") -> None:
        """A store, likewise."""
        value = self.convert(value, self.in_memory(value.type))
        self.do(f"store {before}{value}, {self.pointing(pointer, value.type)}{after}")

    def allocate(
        self, stem: str, size: int, alignment: int, first: LlvmValue | None = None
    ) -> LlvmValue:
        """A generic pointer to some bytes of the stack, which may hold a value from the start."""
        kind, align = f"[{size} x i8]", f", align {alignment}"
        whole = self.at_entry(stem, self.dialect.pointer(0, kind), f"alloca {kind}{align}")

        def as_pointer(to: str) -> LlvmValue:
            wanted = self.dialect.pointer(0, to)
            same = wanted == whole.type
            return whole if same else self.at_entry(stem, wanted, f"bitcast {whole} to {wanted}")

        if first:
            if (held := self.in_memory(first.type)) != first.type and self.dialect.portable:
                first = self.at_entry(stem, held, self._copy(first, held))
            self.entry.append(f"  store {first}, {as_pointer(first.type)}{align}")
        return as_pointer("i8")

    def get(self, register: Register) -> LlvmValue:
        """A register's value, in whichever type of its width it was last given."""
        if value := self._latest.get(register):
            return value
        if register not in self._slots:
            self._slots[register] = self._new_slot(register)
        value = LlvmValue(register.type, self.fresh(register.name.lstrip("%")))
        self.lines.append(f"  {value.text} = load {register.type}, {self._slots[register]}")
        if not self.conditional:
            self._latest[register] = value
        return value

    def _new_slot(self, register: Register) -> LlvmValue:
        # An unwritten register holds some value; a branch on `undef` would be undefined behaviour.
        name, kind, _ = register
        slot = self.at_entry(f"{name}.reg", self.dialect.pointer(0, kind), f"alloca {kind}")
        if self.dialect.portable:
            unset = constant(kind, 0)
        else:
            unset = self.at_entry(f"{name}.unset", kind, f"freeze {kind} poison")
        self.entry.append(f"  store {unset}, {slot}")
        return slot

    def set(self, register: Register, value: LlvmValue) -> None:
        """Give a register a value of its width."""
        self._latest[register] = self._unsaved[register] = value

    def leave(self, terminator: str) -> None:
        """End the block, saving registers for the blocks that load them."""
        self.lines.extend(self._unsaved.items())
        self._unsaved.clear()
        self.do(terminator)
        self.block = ""

    def begin(self, label: str, *, joins: bool) -> None:
        """Start a block; unless other paths join there, registers keep their known values."""
        self.block = label
        self.lines.append(f"{label[1:]}:")
        if joins:
            self._latest.clear()

    def finish(self) -> list[str]:
        """Every line of the body."""
        written, self.lines, self.location = self.lines, list(self.entry), ""
        for line in written:
            if isinstance(line, str):
                self.lines.append(line)
            elif slot := self._slots.get(line[0]):
                self.stem = line[0].name
                self.do(f"store {self.convert(line[1], line[0].type)}, {slot}")
        return [line for line in self.lines if isinstance(line, str)]
