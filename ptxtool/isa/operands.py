"""Judges one operand against its slot. Each function raises `Mismatch` or returns nothing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from ptxtool.diagnostics import Rule, listing, plural
from ptxtool.ir import (
    Address,
    Element,
    Function,
    Integer,
    Kind,
    Label,
    Minus,
    Name,
    Not,
    Offset,
    Operand,
    Pair,
    Placeholder,
    Real,
    Sink,
    Space,
    TargetList,
    Type,
    Variable,
    Vector,
    leaves,
)
from ptxtool.isa import rules
from ptxtool.isa.compatibility import (
    clashing_neighbours,
    common_type,
    constant_fits,
    conversion_advice,
    kind_fits,
    register_type,
    width_fits,
)
from ptxtool.isa.match import Role, Shape, Slot
from ptxtool.isa.mismatch import Mismatch
from ptxtool.isa.special import SpecialRegister
from ptxtool.isa.table import name_of

Lookup: TypeAlias = Callable[[str], object]
"""What a name stands for: a node, a special register, or `None` for any register at all."""

VECTOR_SELECTORS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}
_MOST_LISTED = 12
_INDEXING = ("ld", "ldu", "st")
_WIDE = (Space.GENERIC, Space.GLOBAL)
_GENERIC_WINDOWS = (Space.GLOBAL, Space.SHARED, Space.LOCAL)


def is_register(symbol: object) -> bool:
    """Whether a name stands for an ordinary register."""
    return symbol is None or (isinstance(symbol, Variable) and symbol.space is Space.REG)


class Judge(NamedTuple):
    """One slot of one instruction, with what is needed to word a complaint."""

    spelling: str
    slot: Slot
    lookup: Lookup

    def fault(self, rule: Rule, text: str, part: Operand, help: str | None = None) -> Mismatch:
        """A complaint about `part`, which points at its declaration too."""
        symbol = self.symbol(part)
        declared = symbol if isinstance(symbol, Variable) else None
        return Mismatch(rule, text, help, part=part, declared=declared)

    def wrong_kind(self, wanted: str, part: Operand, help: str | None = None) -> Mismatch:
        """The operand is another sort of thing altogether."""
        text = f"operand `{self.slot.name}` of `{self.spelling}` must be {wanted}, not `{part}`"
        return self.fault(rules.OPERAND_KIND, text, part, help)

    def symbol(self, operand: Operand) -> object:
        """What the operand names, if it is a name."""
        return self.lookup(operand.name) if isinstance(operand, Name) else None

    @property
    def wanted(self) -> Type | None:
        """The type by which the operand is judged."""
        return self.slot.judged_as or self.slot.type

    def operand(self, operand: Operand) -> None:
        """Any operand."""
        slot = self.slot
        if slot.second and isinstance(operand, Pair):
            if operand.first == operand.second == Sink():
                raise self.wrong_kind("a pair with at least one register", operand)
            self._replace(slot=slot.second).operand(operand.second)
            operand = operand.first
        if slot.shape is Shape.ADDRESS:
            self._address(operand)
        elif slot.shape is Shape.LABEL:
            self._label(operand)
        elif slot.shape is Shape.FREE:
            return
        elif slot.count and not ("bare" in slot.allows and not isinstance(operand, Vector)):
            self._vector(operand, slot.count)
        elif "braces" in slot.allows and isinstance(operand, Vector):
            self._vector(operand, 1)
        else:
            self._scalar(operand)

    def _label(self, operand: Operand) -> None:
        symbol, listed = self.symbol(operand), self.spelling.startswith("brx")
        right = (
            isinstance(symbol, TargetList) and not symbol.calls if listed else type(symbol) is Label
        )
        if not isinstance(operand, Name) or operand.selector or not (right or symbol is None):
            raise self.wrong_kind("a `.branchtargets` list" if listed else "a label", operand)

    def _scalar(self, operand: Operand) -> None:
        if actual := self._element(operand):
            self._register_type(operand, actual)

    def _element(self, operand: Operand) -> Type | None:
        """Judge all but a register's type, and return that."""
        slot, wanted = self.slot, self.wanted
        written = Role.OUT in slot.role
        match operand:
            case Sink() if "sink" in slot.allows:
                return None
            case Integer() | Real() if not written and "reg" not in slot.allows:
                return self._constant(operand)
            case Name() | Placeholder() if not slot.constant:
                return self._name(operand)
            case Not(inner) if not written and wanted and wanted.kind is Kind.PREDICATE:
                return self._element(inner)
            case Minus(inner) if "minus" in slot.allows:
                return self._element(inner)
            case Offset(base) if not written and not slot.constant:
                return self._sum(operand, self.symbol(base))
            case Element() if "symbol" in slot.allows:
                return self._indexed(operand)
        expected = "a register" if written or "reg" in slot.allows else "a register or a constant"
        help = "load it with `ld` first" if isinstance(operand, Address) and not written else None
        raise self.wrong_kind("a constant" if slot.constant else expected, operand, help)

    def _sum(self, operand: Offset, symbol: object) -> None:
        """`a+8`, in which ptxas minds only whether `a` is an integer or a float."""
        wanted = self.wanted
        if wanted is None or not isinstance(symbol, Variable):
            return
        if "reg" in self.slot.allows:
            raise self.wrong_kind("a register", operand)
        if symbol.space is not Space.REG:
            if wanted.kind is Kind.PREDICATE or not constant_fits(wanted, operand.offset):
                raise self.wrong_kind(f"of type `{wanted}`", operand)
            if self.slot.space is not Space.GENERIC:
                self._space(operand.base, symbol)
        elif Kind.PREDICATE in (wanted.kind, symbol.type.kind) or (
            symbol.type.kind is Kind.FLOAT and not kind_fits(wanted, symbol.type)
        ):
            raise self.wrong_kind(f"of type `{wanted}`", operand)

    def _indexed(self, element: Element) -> None:
        array = self.symbol(element.base)
        if array is not None and not (isinstance(array, Variable) and array.shape):
            text = f"`{element.base}` is not an array"
            raise self.fault(rules.OPERAND_KIND, text, element.base)
        for index in leaves(element.index):
            symbol = self.symbol(index)
            if isinstance(symbol, Variable) and not symbol.type.is_integer:
                text = f"an index must be an integer, but `{index}` is `{symbol.type}`"
                raise self.fault(rules.OPERAND_TYPE, text, index)

    def _constant(self, constant: Integer | Real) -> None:
        wanted = self.wanted
        if wanted is None or "const" in self.slot.allows:
            return
        if constant_fits(wanted, constant):
            if "exact" in self.slot.allows:
                self._constant_width(constant, wanted)
            return
        kind = (
            "an integer" if isinstance(constant, Integer) else f"an `.f{constant.width}` constant"
        )
        help = f"`{wanted}` has no constants: `mov` the bits into a register first"
        if wanted.name in ("f32", "f64"):
            help = f"write `{constant.value}.0`"
        elif constant_fits(wanted, Integer(0)):
            help = "write an integer"
        text = f"`{self.spelling}` takes `{wanted}` here, but `{constant}` is {kind}"
        raise self.fault(rules.OPERAND_TYPE, text, constant, help)

    def _constant_width(self, constant: Integer | Real, wanted: Type) -> None:
        untyped = wanted.kind is Kind.BITS
        bits = constant.width if isinstance(constant, Real) else 64 if untyped else wanted.bits
        if bits != wanted.bits:
            text = f"`{self.spelling}` takes {wanted.bits} bits here, but `{constant}` has {bits}"
            help = "use a register, or an exact `0f` constant"
            raise self.fault(rules.OPERAND_WIDTH, text, constant, help)

    def _name(self, name: Name | Placeholder) -> Type | None:
        symbol, slot = self.symbol(name), self.slot
        if isinstance(symbol, SpecialRegister):
            return self._special(name, symbol)
        if not is_register(symbol):
            return self._address_of(name, symbol)
        register = symbol if isinstance(symbol, Variable) else None
        if register and register.vector:
            if name.selector not in VECTOR_SELECTORS:
                raise self.wrong_kind("a scalar", name, f"pick an element: `{register.name}.x`")
        elif name.selector not in slot.selectors and (name.selector or "selected" in slot.allows):
            if register is None and name.selector in VECTOR_SELECTORS:
                return None
            choices = listing(f".{each}" for each in slot.selectors)
            if len(slot.selectors) > _MOST_LISTED:
                choices = f"`.{slot.selectors[0]}` to `.{slot.selectors[-1]}`"
            text = f"operand `{slot.name}` of `{self.spelling}` takes {choices or 'no selector'}"
            raise self.fault(rules.OPERAND_KIND, text, name)
        return register.type if register else None

    def _special(self, name: Name | Placeholder, special: SpecialRegister) -> Type | None:
        if Role.OUT in self.slot.role:
            text = f"`{name}` is a special register, which cannot be written"
            raise self.fault(rules.OPERAND_KIND, text, name)
        if "sreg" not in self.slot.allows:
            text = f"`{self.spelling}` cannot read the special register `{name}`"
            help = f"copy it to a register first: `mov{special.type} %t, {name};`"
            raise self.fault(rules.OPERAND_KIND, text, name, help)
        if (name.selector not in VECTOR_SELECTORS) if special.vector else name.selector:
            parts = "has the elements `.x`, `.y` and `.z`" if special.vector else "has no elements"
            raise self.fault(rules.OPERAND_KIND, f"`{special.name}` {parts}", name)
        wanted = self.wanted
        narrowed = special.narrows and wanted and wanted.is_integer and wanted.bits >= 16
        return wanted if wanted and narrowed and wanted.bits < special.type.bits else special.type

    def _address_of(self, name: Name | Placeholder, symbol: object) -> None:
        """A variable or a function, standing for its address."""
        allows, wanted = self.slot.allows, self.wanted
        opaque = isinstance(symbol, Variable) and symbol.type.kind is Kind.OPAQUE
        if isinstance(symbol, Variable) and opaque and symbol.type.name in allows:
            return
        if not isinstance(symbol, Variable | Function) or name.selector:
            raise self.wrong_kind("a register", name)
        if isinstance(symbol, Function) and self.slot.role is Role.IN and "reg" not in allows:
            return  # To ptxas, a function's name is a constant of no type.
        if "symbol" not in allows:
            help = f"`{name}` is in memory: `ld` and `st` reach its value, `mov` takes its address"
            raise self.wrong_kind("a register", name, help)
        if wanted and (not wanted.is_integer or (opaque and wanted.name != "u64")):
            text = f"`{self.spelling}` takes `{wanted}` here, but the address of `{name}` is `.u64`"
            raise self.fault(rules.OPERAND_TYPE, text, name)
        moved = self.spelling.startswith("mov") and wanted and wanted.bits == 32
        if moved and isinstance(symbol, Variable) and symbol.space is Space.GLOBAL:
            text = f"the address of `{name}` has 64 bits, but `{self.spelling}` takes 32"
            raise self.fault(rules.OPERAND_WIDTH, text, name, "use `.u64`")
        if isinstance(symbol, Variable) and self.slot.space is not Space.GENERIC:
            self._space(name, symbol)

    def _register_type(self, part: Operand, actual: Type) -> None:
        wanted = self.wanted
        if wanted is None:
            return
        pred = Kind.PREDICATE in (wanted.kind, actual.kind)
        if not pred and not width_fits(wanted, actual, "wider" in self.slot.allows):
            bits = f"{max(wanted.bits, 8)}-bit"
            text = f"`{self.spelling}` takes a {bits} operand here, but `{part}` is `{actual}`"
            raise self.fault(rules.OPERAND_WIDTH, text, part, self._conversion(part, actual))
        if not kind_fits(wanted, actual):
            text = f"`{self.spelling}` takes `{self.slot.type}` here, but `{part}` is `{actual}`"
            raise self.fault(rules.OPERAND_TYPE, text, part, self._conversion(part, actual))
        if "untyped" in self.slot.allows and actual.kind is not Kind.BITS:
            text = f"`{self.spelling}` takes only untyped bits here, but `{part}` is `{actual}`"
            raise self.fault(rules.OPERAND_TYPE, text, part, f"use a `.b{actual.bits}` register")

    def _conversion(self, part: Operand, actual: Type) -> str:
        wanted = self.wanted
        assert wanted
        if Role.OUT in self.slot.role or wanted.lanes * actual.lanes > 1:
            return f"use a `{register_type(wanted)}` register"
        return conversion_advice(wanted, actual, part)

    def _vector(self, operand: Operand, count: int) -> None:
        symbol = self.symbol(operand)
        if isinstance(operand, Sink) and "sink" in self.slot.allows and "bare" in self.slot.allows:
            return
        if isinstance(symbol, Variable | SpecialRegister) and symbol.vector:
            assert isinstance(operand, Name)
            readable = "sreg" in self.slot.allows and Role.OUT not in self.slot.role
            if not operand.selector and (is_register(symbol) or readable):
                self._length(operand, count, symbol.vector if isinstance(symbol, Variable) else 4)
                self._vector_type(operand, symbol.type)
                return
        if not isinstance(operand, Vector):
            raise self.wrong_kind(f"a vector of {count} in braces", operand)
        self._length(operand, count, len(operand.items))
        self._elements(operand)

    def _length(self, operand: Operand, count: int, length: int) -> None:
        if length != count:
            text = f"operand `{self.slot.name}` of `{self.spelling}` has {plural(count, 'element')}"
            raise self.fault(rules.VECTOR_SIZE, f"{text}, but this has {length}", operand)

    def _elements(self, vector: Vector) -> None:
        """ptxas compares neighbours, then judges the one type that the registers have together."""
        slot = self.slot
        inner = self._replace(slot=replace(slot, allows=slot.allows | {"sreg"}))
        constants = [item for item in vector.items if isinstance(item, Integer | Real)]
        types = {item: inner._element(item) for item in vector.items if item not in constants}
        typed = [(item, actual) for item, actual in types.items() if actual]
        if all(isinstance(item, Sink) for item in vector.items):
            raise self.wrong_kind("a vector with at least one register", vector)
        if "mixed" in slot.allows:
            for item, actual in typed:
                self._vector_type(item, actual)
            return
        if not typed or Role.OUT in slot.role or "reg" in slot.allows:
            for constant in constants:
                self._element(constant)
        common = common_type([actual for _, actual in typed]) if typed else None
        clash = clashing_neighbours([(item, types.get(item)) for item in vector.items])
        if clash or (typed and common is None):
            for item, actual in typed:
                self._register_type(item, actual)
            first, second = clash or (typed[0][0], typed[-1][0])
            text = f"the elements of a vector must agree, but `{first}` and `{second}` do not"
            raise self.fault(rules.OPERAND_TYPE, text, second, "`.b32` and the like go with any")
        if common:
            self._vector_type(typed[0][0], common)

    def _vector_type(self, part: Operand, actual: Type) -> None:
        wanted = self.wanted
        lenient = "strict" not in self.slot.allows and actual.is_integer
        if not (lenient and wanted and wanted.kind is Kind.FLOAT and wanted.bits == actual.bits):
            self._register_type(part, actual)

    def _address(self, operand: Operand) -> None:
        slot = self.slot
        if isinstance(operand, Element) and name_of(self.spelling) in _INDEXING:
            self._indexed(operand)
            self._base(operand.base)
            return
        if isinstance(operand, Name | Offset | Element) and "unbracketed" in slot.allows:
            self._base(operand if isinstance(operand, Name) else operand.base)
            return
        if not isinstance(operand, Address):
            help = f"write `[{operand}]`" if isinstance(operand, Name | Offset) else None
            raise self.wrong_kind("an address in brackets", operand, help)
        if len(operand.rest) != len(slot.rest):
            names = ", ".join(each.name for each in (slot, *slot.rest))
            raise self.wrong_kind(f"of the form `[{names}]`", operand)
        if operand.suffix and operand.suffix not in slot.allows:
            raise self.wrong_kind(f"an address without `.{operand.suffix}`", operand)
        if operand.offset is not None and "nooffset" in slot.allows:
            raise self.wrong_kind("an address without an offset", operand)
        self._base(operand.base)
        for inner, item in zip(slot.rest, operand.rest, strict=True):
            self._replace(slot=inner).operand(item)

    def _base(self, base: Name | Integer | Placeholder) -> None:
        slot, symbol = self.slot, self.symbol(base)
        if isinstance(base, Integer):
            if slot.space is not Space.LOCAL and "absolute" not in slot.allows:
                raise self.wrong_kind("a register or a variable", base, "`mov` it to a register")
        elif isinstance(symbol, Variable) and symbol.space is not Space.REG:
            handles = slot.allows & {"texref", "surfref", "samplerref"}
            if symbol.type.kind is Kind.OPAQUE or handles:
                if symbol.type.name not in handles:
                    raise self.wrong_kind(f"{listing(f'.{h}' for h in handles) or 'data'}", base)
            else:
                self._space(base, symbol)
        elif isinstance(symbol, Variable | SpecialRegister):
            self._base_register(base, symbol)
        elif symbol is not None:
            raise self.wrong_kind("the address of data", base)

    def _base_register(self, base: Name | Placeholder, symbol: Variable | SpecialRegister) -> None:
        actual = symbol.type
        if not actual.is_integer or actual.bits > 64 or symbol.vector or base.selector:
            text = f"an address must be an integer, but `{base}` is `{actual}`"
            raise self.fault(rules.OPERAND_TYPE, text, base)
        if "short" in self.slot.allows and actual.bits < 32:
            raise self.fault(rules.OPERAND_WIDTH, f"`{base}` is too narrow for an address", base)
        if self.wanted:
            self._register_type(base, actual)
        elif actual.bits == 32 and self.slot.space in _WIDE and "short" not in self.slot.allows:
            text = f"a {self.slot.space} address has 64 bits, but `{base}` is `{actual}`"
            help = "keep the address in a `.b64` register"
            if self.slot.space is Space.GENERIC:
                help += ", or name its state space, as in `.shared`"
            raise self.fault(rules.OPERAND_WIDTH, text, base, help)

    def _space(self, name: Name | Placeholder, variable: Variable) -> None:
        space = self.slot.space
        if variable.space is space or (
            space is Space.GENERIC and variable.space in _GENERIC_WINDOWS
        ):
            return
        text = f"`{self.spelling}` takes a {space} address, but `{name}` is in `.{variable.space}`"
        help = f"use the `.{variable.space}` form of the instruction, if it has one"
        raise self.fault(rules.STATE_SPACE, text, name, help)
