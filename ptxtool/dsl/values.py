"""What an expression can stand for while a kernel is compiled.

Beside the classes here, Python's own `int`, `float`, `bool`, `str`, `None` and `tuple` stand for
themselves. A number among those is a literal, which has no type yet.
"""

from __future__ import annotations

import ast
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from ptxtool.dsl.language import Mnemonic, Reference, Scalar
from ptxtool.ir import TYPES, Expectation, Integer, Name, Real, Space, Type

if TYPE_CHECKING:
    from ptxtool.embedded.python.files import PythonFile

PRED, S32, U32, S64, U64 = (TYPES[name] for name in ("pred", "s32", "u32", "s64", "u64"))
F32, F64 = TYPES["f32"], TYPES["f64"]

Literal: TypeAlias = int | float


@dataclass(frozen=True, slots=True)
class TypedValue:
    """A scalar with a type: a register that nothing writes again, or a constant."""

    type: Type
    operand: Name | Integer | Real
    nonnegative: bool = False
    """Python would never find it negative, though its type is signed."""
    weak: bool = False
    """No type was given to it: it is made of literals, or is a float made of integers."""
    bounds: tuple[int, int] | None = None
    """The least and the greatest that a weak integer can be, if known."""
    from_bits: bool = False
    """It is made of untyped bits, which may be those of a float."""
    exact: TypedValue | None = None
    """The same in a type that holds it better: 64 bits if it is weak, a float for `int(x)`."""
    flags: bool = False
    """Python may have an `IntFlag` here, whose `~` is not an integer's."""
    outgrown: bool = False
    """It is a variable that had a type of 32 bits, until a loop gave it what may need more."""


@dataclass(frozen=True, slots=True)
class View:
    """An array, or with no shape a pointer. It begins `offset` bytes after `base`."""

    element: Type
    space: Space
    base: TypedValue
    shape: tuple[int | TypedValue, ...] | None = None
    offset: int = 0
    strides: tuple[int | TypedValue, ...] | None = None
    """In bytes, if it is not C-contiguous."""
    part: bool = False
    """It is cut out of another, so an index beyond it may still be in the allocation."""
    expectations: tuple[Expectation, ...] = ()
    """What an access needs of the indices that led here."""
    newest_array: int = 0
    """The number of the last of the kernel's own arrays that it may be in, if any."""


class ListValue(tuple[object, ...]):
    """A list that the kernel made, as it was when it was last read. See `lists`."""

    cell: int


class OuterList(tuple[object, ...]):
    """A list of the program around the kernel."""


@dataclass(frozen=True, slots=True)
class Record:
    """A `NamedTuple` class. A field with a scalar type converts what it is given."""

    name: str
    fields: tuple[str, ...]
    types: tuple[Scalar | None, ...]
    defaults: tuple[object, ...]

    def of(self, items: Iterable[object]) -> Named:
        """An instance."""
        made = Named(items)
        made.record = self
        return made


class Named(tuple[object, ...]):
    """An instance of a `Record`."""

    record: Record


@dataclass(frozen=True, slots=True)
class Table:
    """A `dict` that nothing changes. Its keys are known at compile time."""

    entries: Mapping[object, object]

    def __len__(self) -> int:
        return len(self.entries)

    def __hash__(self) -> int:
        return len(self.entries)


class Field(NamedTuple):
    """A run-time value in a string, and its conversion for `%`, such as `%8.3f`."""

    conversion: str
    value: TypedValue


@dataclass(frozen=True, slots=True)
class Text:
    """A string with run-time values in it, for `print` and `assert`."""

    pieces: tuple[str | Field, ...]


@dataclass(frozen=True, slots=True)
class Method:
    """`whole.name`, to be called."""

    whole: object
    name: str


@dataclass(frozen=True, slots=True)
class Range:
    """`range(...)`, whose bounds may be known only at run time."""

    start: int | TypedValue
    stop: int | TypedValue
    step: int | TypedValue
    once: bool = False
    """It is from `reversed`, so Python would use it up."""
    offset: int = 0
    """What is added to each item. A reversed range counts down from its stop, which is no item."""

    @property
    def known(self) -> range | None:
        """The same as Python's own, if the bounds are literals."""
        match self.start, self.stop, self.step:
            case int(start), int(stop), int(step):
                return range(start, stop, step)
        return None


@dataclass(frozen=True, slots=True)
class Lazy:
    """An iterator, such as a generator or a `zip`. An item is compiled when it is taken."""

    items: Iterator[object]


@dataclass(frozen=True, slots=True)
class Selected:
    """`x.b0`: a part of a register, for the video instructions. `u32.b0` is one of a result."""

    whole: TypedValue | Scalar
    selector: str


@dataclass(frozen=True, slots=True)
class Word:
    """A name that the compiler itself gives a meaning: `sreg`, `len`, `math.sqrt`, `ptxtool`."""

    name: str


@dataclass(frozen=True, slots=True)
class Undefined:
    """What a variable holds where it cannot be read. With no reason, that has been reported."""

    reason: str | None


class Foreign:
    """Any other object of the program around the kernel. Only its attributes are of use."""

    description = "an object"

    def attribute(self, name: str) -> object:
        """An attribute's value. Raises `Unresolved`."""
        raise Unresolved("the command line does not execute the code behind it")


class Unresolved(Exception):
    """An outer name has no value; the text says why."""


class Scope(Protocol):
    """The names around a function."""

    def lookup(self, name: str) -> object:
        """An outer name's value. Raises `Unresolved`."""

    def declared(self, kind: str, parameter: str, node: ast.expr) -> object:
        """A parameter's `annotation` or `default`. Raises `Unresolved` or `Refusal`."""

    def default(self, parameter: str, node: ast.expr) -> object:
        """A parameter's default as Python has it, and not as the compiler's value."""


@dataclass(frozen=True, slots=True)
class Definition:
    """A kernel or a helper, as the compiler takes it."""

    node: ast.FunctionDef
    file: PythonFile
    scope: Scope


def rebuilt(old: tuple[object, ...], items: Iterable[object]) -> tuple[object, ...]:
    """A tuple with other elements, and the same names for them."""
    return old.record.of(items) if isinstance(old, Named) else tuple(items)


def expectation(
    relation: typing.Literal["index", "offset", "equal", "never"],
    message: str,
    *values: int | TypedValue,
) -> Expectation:
    """What the emulator is to check. See `Expectation`."""
    exact = (x.exact if isinstance(x, TypedValue) and x.weak and x.exact else x for x in values)
    operands = ((Integer(x), S64) if isinstance(x, int) else (x.operand, x.type) for x in exact)
    return Expectation(relation, tuple(operands), message)


def flatten(value: object) -> Iterator[object]:
    """The leaves of nested tuples, in order."""
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, tuple):
            pending += reversed(each)
        else:
            yield each


def is_number(value: object) -> bool:
    """Whether it is a scalar, with a type or without."""
    return isinstance(value, TypedValue | int | float)


def describe(value: object) -> str:
    """A value's kind, for a message."""
    match value:
        case TypedValue():
            return f"`{value.type.name}`"
        case View(element, space, _, shape, _, strides):
            space_ = f"strided {space}" if strides else space
            return f"a {space_} `{Reference(element, None if shape is None else len(shape))}`"
        case bool() | None:
            return f"`{value}`"
        case int() | float():
            return f"the {'float' if isinstance(value, float) else 'integer'} {value!r:.40}"
        case Named():
            return f"a `{value.record.name}`"
        case tuple():
            return f"a {'list' if isinstance(value, ListValue) else 'tuple'} of {len(value)}"
        case Record(name):
            return f"the class `{name}`"
        case Table():
            return "a dict"
        case Text():
            return "a string with run-time values"
        case Scalar() | Reference():
            return f"the type `{value}`"
        case Mnemonic(spelling):
            return f'`ptx("{spelling}")`'
        case Word(name):
            return f"`{name}`"
        case Definition(node):
            return f"the helper `{node.name}`"
        case Lazy():
            return "an iterator"
        case Foreign():
            return value.description
    kinds = {str: "a string", Range: "a range", slice: "a slice", Selected: "a part of a register"}
    return kinds.get(type(value), "a method")
