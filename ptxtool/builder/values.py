"""Operands as Python values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from numbers import Real as RealNumber
from typing import Any, TypeAlias

from ptxtool import ir
from ptxtool.builder.declarations import checked_name
from ptxtool.builder.errors import error
from ptxtool.diagnostics import nearest
from ptxtool.ir.operands import Setting
from ptxtool.isa import rules, special_register
from ptxtool.isa.table import register_names
from ptxtool.passes.validate.rules import UNDECLARED_NAME

Reference: TypeAlias = tuple[str, object]
"""A name, and what it must stand for wherever it is used."""


class Value:
    """A register, variable, function, label or constant, or an operand made from them.

    `r[3]` is a member of a range or an element of an array, `a + 8` adds an offset, `d | p` joins
    two destinations, `~p` is `!p`, and `-a` negates. `str()` gives the PTX.
    """

    __slots__ = ("_members", "_operand", "_references")

    def __init__(self, operand: ir.Operand, references: tuple[Reference, ...] = ()) -> None:
        self._operand = operand
        self._references = references
        self._members: dict[int, Value] | None = None

    def __str__(self) -> str:
        return str(self._operand)

    def __repr__(self) -> str:
        return f"Value({self})"

    def _name(self) -> ir.Name:
        if not isinstance(self._operand, ir.Name):
            raise error(rules.OPERAND_KIND, f"a register or variable must stand here, not `{self}`")
        return self._operand

    def _with(self, operand: ir.Operand, other: Value | None = None) -> Value:
        return Value(operand, self._references + (other._references if other else ()))

    def _range(self) -> ir.Variable | None:
        name, declared = self._references[0] if self._references else ("", None)
        whole = isinstance(declared, ir.Variable) and declared.count is not None
        return (
            declared
            if whole and isinstance(declared, ir.Variable) and declared.name == name
            else None
        )

    def __getitem__(self, index: int | Value) -> Value:
        if self._members and index in self._members:
            assert isinstance(index, int)
            return self._members[index]
        whole = self._range()
        if whole is None:
            position = index if isinstance(index, Value) else Value(integer(index))
            return self._with(ir.Element(self._name(), position._operand), position)
        if not isinstance(index, int) or not 0 <= index < (whole.count or 0):
            raise error(UNDECLARED_NAME, f"`{whole.name}<{whole.count}>` has no member {index}")
        member = named(f"{whole.name}{index}", whole)
        self._members = self._members or {}
        self._members[index] = member
        return member

    def __iter__(self) -> Iterator[Value]:
        """The members of a range."""
        whole = self._range()
        if whole is None:
            raise TypeError(f"`{self}` is not a range of registers")
        return (self[index] for index in range(whole.count or 0))

    def select(self, selector: str) -> Value:
        """An element of a vector, or a part of a register: `v.select("x")` is `v.x`."""
        return self._with(ir.Name(self._name().name, checked_name(selector.removeprefix("."))))

    def __add__(self, offset: int) -> Value:
        match self._operand:
            case ir.Offset(base, before):
                return self._with(ir.Offset(base, integer(before.value + offset)))
            case ir.Generic(base, before):
                return self._with(
                    ir.Generic(base, integer((before.value if before else 0) + offset))
                )
        return self._with(ir.Offset(self._name(), integer(offset)))

    def __sub__(self, offset: int) -> Value:
        return self + -offset

    def __or__(self, other: Value) -> Value:
        return self._with(ir.Pair(self._operand, other._operand), other)

    def __ror__(self, vector: tuple[Value, ...]) -> Value:
        items = ir.Vector(tuple(item._operand for item in vector))
        references = tuple(each for item in (*vector, self) for each in item._references)
        return Value(ir.Pair(items, self._operand), references)

    def __invert__(self) -> Value:
        operand = self._operand
        return self._with(operand.operand if isinstance(operand, ir.Not) else ir.Not(self._name()))

    def __neg__(self) -> Value:
        return self._with(ir.Minus(self._name()))


Operand: TypeAlias = Value | int | float | Sequence["Operand"]
"""A tuple is a vector, and a list is an address."""

Initialiser: TypeAlias = Value | int | float | Sequence["Initialiser"] | Mapping[str, int | str]

SINK = Value(ir.Sink())
"""`_`, for a result that is thrown away."""


def named(name: str, declared: object) -> Value:
    """The value for a name that has just been declared."""
    return Value(ir.Name(name), ((name, declared),))


@lru_cache(maxsize=4096)
def integer(value: int) -> ir.Integer:
    """An integer constant, which must fit in 64 bits."""
    if not isinstance(value, Integral) or not -(1 << 63) <= value < 1 << 64:
        raise error(rules.CONSTANT_RANGE, f"{value!r} is not an integer of at most 64 bits")
    return ir.Integer(int(value))


def _real(value: float | None, bits: int | None, width: int) -> Value:
    if bits is None and value is not None:
        return Value(ir.Real.of(value, width))
    if bits is None or value is not None or not 0 <= bits < 1 << width:
        raise TypeError(f"float{width} takes either a value or its {width} bits")
    return Value(ir.Real(bits, width))


def float32(value: float | None = None, *, bits: int | None = None) -> Value:
    """An exact `0f` constant, from the nearest value or from its bits."""
    return _real(value, bits, 32)


def float64(value: float | None = None, *, bits: int | None = None) -> Value:
    """An exact `0d` constant, from a value or from its bits."""
    return _real(value, bits, 64)


def sreg(name: str) -> Value:
    """A special register, such as `%tid.x`."""
    base, _, selector = name.partition(".")
    register = special_register(base)
    if register is None:
        close = nearest(base, register_names())
        message = f"there is no special register `{base}`"
        raise error(UNDECLARED_NAME, message, close and f"did you mean `{close}`?")
    value = named(base, register)
    return value.select(selector) if selector else value


def generic(variable: Value) -> Value:
    """A variable's generic address, for an initialiser."""
    return variable._with(ir.Generic(variable._name()))


def byte_of(index: int, value: Value | int) -> Value:
    """One byte of an address or integer, for an initialiser; the lowest is 0."""
    inner = value if isinstance(value, Value) else Value(integer(value))
    mask = integer(0xFF << 8 * index).value
    return inner._with(ir.Masked(ir.Integer(mask, f"0x{mask:X}"), inner._operand))


Vet: TypeAlias = Callable[[Value], ir.Operand]
"""Gives a value's operand, once sure that its names mean here what they meant where made."""


def _constant(value: Any) -> ir.Operand:
    if isinstance(value, Integral):
        return integer(int(value))
    if isinstance(value, RealNumber):
        number = float(value)
        return ir.Real.of(number, 64, repr(number) if math.isfinite(number) else "")
    help = "use what `reg`, `variable`, `label` or `sreg` gives" if isinstance(value, str) else None
    raise error(rules.OPERAND_KIND, f"{value!r} is not an operand", help)


def to_operand(value: Operand, vet: Vet, nested: bool = False) -> ir.Operand:
    """An instruction's operand. Within a vector or an address, no address may be `nested`."""
    if isinstance(value, Value):
        return vet(value)
    if isinstance(value, tuple) and value:
        return ir.Vector(tuple(to_operand(item, vet, True) for item in value))
    if not isinstance(value, list) or not value or nested:
        return _constant(value)
    base, *rest = (to_operand(item, vet, True) for item in value)
    if isinstance(base, ir.Offset):
        return ir.Address(base.base, base.offset, tuple(rest))
    if not isinstance(base, ir.Name | ir.Integer):
        raise error(rules.OPERAND_KIND, f"`{base}` cannot be an address")
    return ir.Address(base, None, tuple(rest))


def to_initialiser(value: Initialiser, vet: Vet) -> ir.Operand:
    """A variable's initial value; any sequence is a list, and a mapping sets a texture's fields."""
    if isinstance(value, Value):
        return vet(value)
    if isinstance(value, Mapping):
        return ir.Vector(tuple(_setting(*item) for item in value.items()))
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return _constant(value)
    assert not isinstance(value, int | float)
    return ir.Vector(tuple(to_initialiser(item, vet) for item in value))


def _setting(field: str, value: int | str) -> Setting:
    given = ir.Name(checked_name(value)) if isinstance(value, str) else integer(value)
    return Setting(checked_name(field), given)
