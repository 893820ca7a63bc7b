"""Operands and initialisers: immutable values with no place of their own, so they can be shared.

`str(operand)` is its PTX.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, TypeAlias

from ptxtool.diagnostics.shown import Shown


class _Value(Shown):
    """Equal to another of its class with the same fields, however a constant was spelt.

    Never change one. Frozen dataclasses would enforce that, but take several times as long both
    to define and to make, and `check` does both on every run.
    """

    __slots__ = ()
    _key: ClassVar[attrgetter[object]]

    def __init_subclass__(cls) -> None:
        names = [name for name in vars(cls).get("__slots__", ()) if name != "text"]
        cls._key = attrgetter("__class__", *names)

    def __eq__(self, other: object) -> bool:
        same = other.__class__ is self.__class__
        return self._key(self) == self._key(other) if same else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key(self))


@dataclass(slots=True, eq=False, repr=False)
class Name(_Value):
    """A register, variable, function or label. `%tid.x` has the selector `x`."""

    name: str
    selector: str | None = None

    def __str__(self) -> str:
        return f"{self.name}.{self.selector}" if self.selector else self.name


@dataclass(slots=True, eq=False, repr=False)
class Sink(_Value):
    """`_`: a result that is thrown away."""

    def __str__(self) -> str:
        return "_"


@dataclass(slots=True, eq=False, repr=False)
class Placeholder(_Value):
    """The operand with this index of the enclosing inline asm statement."""

    index: int
    selector: str | None = None

    def __str__(self) -> str:
        return f"${self.index}.{self.selector}" if self.selector else f"${self.index}"


@dataclass(slots=True, eq=False, repr=False)
class Integer(_Value):
    """An integer literal or constant expression, folded to 64 bits; `text` is how it was spelt."""

    value: int
    text: str = ""

    def __str__(self) -> str:
        return self.text or str(self.value)


@dataclass(slots=True, eq=False, repr=False)
class Real(_Value):
    """A floating-point constant as IEEE bits: `width` is 32 for `0f...`, else 64."""

    bits: int
    width: int = 64
    text: str = ""

    @classmethod
    def of(cls, value: float, width: int = 64, text: str = "") -> Real:
        """The nearest constant of that width."""
        try:
            packed = struct.pack("<f" if width == 32 else "<d", value)
        except OverflowError:
            packed = struct.pack("<f", value * float("inf"))
        return cls(int.from_bytes(packed, "little"), width, text)

    @property
    def value(self) -> float:
        """The constant as a Python float."""
        packed = self.bits.to_bytes(self.width // 8, "little")
        return float(struct.unpack("<f" if self.width == 32 else "<d", packed)[0])

    def __str__(self) -> str:
        return self.text or (f"0f{self.bits:08X}" if self.width == 32 else f"0d{self.bits:016X}")


@dataclass(slots=True, eq=False, repr=False)
class Offset(_Value):
    """`name+8`: a symbol's address, or a register, plus a constant."""

    base: Name | Placeholder
    offset: Integer

    def __str__(self) -> str:
        return f"{self.base}+{self.offset}"


@dataclass(slots=True, eq=False, repr=False)
class Element(_Value):
    """`array[index]`: the index counts elements, and is a constant, a register or an `Offset`."""

    base: Name
    index: Operand

    def __str__(self) -> str:
        return f"{self.base}[{self.index}]"


@dataclass(slots=True, eq=False, repr=False)
class Address(_Value):
    """`[base+offset]`. `rest` is what follows commas, as in `[texture, sampler, {x, y}]`.

    The offset is a placeholder only in inline asm. `suffix` is `unified` in `[a].unified`.
    """

    base: Name | Integer | Placeholder
    offset: Integer | Placeholder | None = None
    rest: tuple[Operand, ...] = ()
    suffix: str | None = None

    @property
    def displacement(self) -> int:
        """The constant offset in bytes."""
        return self.offset.value if isinstance(self.offset, Integer) else 0

    def __str__(self) -> str:
        first = f"{self.base}" if self.offset is None else f"{self.base}+{self.offset}"
        text = f"[{', '.join([first, *map(str, self.rest)])}]"
        return f"{text}.{self.suffix}" if self.suffix else text


@dataclass(slots=True, eq=False, repr=False)
class Vector(_Value):
    """`{a, b}`: a vector, a fragment, or a list in an initialiser."""

    items: tuple[Operand, ...]

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.items)) + "}"


@dataclass(slots=True, eq=False, repr=False)
class Arguments(_Value):
    """`(a, b)`: the results or the arguments of a call."""

    items: tuple[Operand, ...]

    def __str__(self) -> str:
        return "(" + ", ".join(map(str, self.items)) + ")"


@dataclass(slots=True, eq=False, repr=False)
class Pair(_Value):
    """`d|p`: two destinations."""

    first: Operand
    second: Operand

    def __str__(self) -> str:
        return f"{self.first}|{self.second}"


@dataclass(slots=True, eq=False, repr=False)
class Not(_Value):
    """`!p`: a negated predicate."""

    operand: Name | Placeholder

    def __str__(self) -> str:
        return f"!{self.operand}"


@dataclass(slots=True, eq=False, repr=False)
class Minus(_Value):
    """`-a`: a negated register, which only `vmad` takes."""

    operand: Name | Placeholder

    def __str__(self) -> str:
        return f"-{self.operand}"


@dataclass(slots=True, eq=False, repr=False)
class Generic(_Value):
    """`generic(name)+offset`: a variable's generic address, in an initialiser."""

    base: Name
    offset: Integer | None = None

    def __str__(self) -> str:
        return f"generic({self.base})" + ("" if self.offset is None else f"+{self.offset}")


@dataclass(slots=True, eq=False, repr=False)
class Masked(_Value):
    """`0xFF00(value)`: one byte of an address or integer, in an initialiser."""

    mask: Integer
    operand: Operand

    def __str__(self) -> str:
        return f"{self.mask}({self.operand})"


@dataclass(slots=True, eq=False, repr=False)
class Setting(_Value):
    """`filter_mode = nearest`: a field in the initialiser of a texture, sampler or surface."""

    field: str
    value: Operand

    def __str__(self) -> str:
        return f"{self.field} = {self.value}"


Operand: TypeAlias = (
    Name
    | Sink
    | Placeholder
    | Integer
    | Real
    | Offset
    | Element
    | Address
    | Vector
    | Arguments
    | Pair
    | Not
    | Minus
    | Generic
    | Masked
    | Setting
)


def leaves(operand: Operand) -> Iterator[Name | Placeholder]:
    """Every name and placeholder in an operand, left to right."""
    match operand:
        case Name() | Placeholder():
            yield operand
        case Offset() | Generic():
            yield operand.base
        case Not() | Minus() | Masked():
            yield from leaves(operand.operand)
        case _:
            for part in _parts(operand):
                yield from leaves(part)


def _parts(operand: Operand) -> tuple[Operand, ...]:
    match operand:
        case Vector(items) | Arguments(items):
            return items
        case Address(base, offset, rest):
            return (base, *rest) if offset is None else (base, offset, *rest)
        case Pair(first, second) | Element(first, second):
            return first, second
    return ()


def substitute(operand: Operand, new: Callable[[Name | Placeholder], Operand]) -> Operand:
    """The operand with each name and placeholder replaced by `new(it)`.

    Raises `ValueError` if a replacement cannot stand where the name stood.
    """
    match operand:
        case Name() | Placeholder():
            return new(operand)
        case Vector(items) | Arguments(items):
            return type(operand)(tuple(substitute(item, new) for item in items))
        case Pair(first, second):
            return Pair(substitute(first, new), substitute(second, new))
        case Masked(mask, inner):
            return Masked(mask, substitute(inner, new))
        case Address(base, offset, rest, suffix):
            start, plus = substitute(base, new), offset and substitute(offset, new)
            if isinstance(start, Name | Integer | Placeholder) and (
                plus is None or isinstance(plus, Integer | Placeholder)
            ):
                return Address(start, plus, tuple(substitute(each, new) for each in rest), suffix)
        case Not(inner) | Minus(inner) | Offset(inner) | Element(inner) | Generic(inner):
            if rebuilt := _around(operand, new(inner), new):
                return rebuilt
        case _:
            return operand
    raise ValueError(f"`{operand}` cannot hold that operand")


def _around(
    operand: Operand, inner: Operand, new: Callable[[Name | Placeholder], Operand]
) -> Operand | None:
    """An operand that wraps one name, rebuilt around what replaces the name."""
    match operand, inner:
        case Not(), Name() | Placeholder():
            return Not(inner)
        case Minus(), Name() | Placeholder():
            return Minus(inner)
        case Offset(_, offset), Name() | Placeholder():
            return Offset(inner, offset)
        case Not(), Integer(value):
            return Integer(int(not value))
        case Minus(), Integer(value):
            return Integer(-value)
        case Offset(_, offset), Integer(value):
            return Integer(value + offset.value)
        case Element(_, index), Name():
            return Element(inner, substitute(index, new))
        case Generic(_, plus), Name():
            return Generic(inner, plus)
    return None
