"""The functions that the compiler knows: ptxtool's own, and a few of Python's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ptxtool.diagnostics import Source
from ptxtool.dsl import (
    descriptors,
    instructions,
    lists,
    maths,
    memory,
    printing,
    rules,
    tables,
    views,
)
from ptxtool.dsl.arithmetic import (
    as_float,
    check_numbers,
    combine,
    combine_all,
    first_decisive,
    unary,
)
from ptxtool.dsl.code import Code
from ptxtool.dsl.constants import (
    OPERATORS,
    constant_truth,
    evaluate,
    integer,
    kept,
)
from ptxtool.dsl.conversions import convert
from ptxtool.dsl.counters import backwards
from ptxtool.dsl.inline import inline_ptx
from ptxtool.dsl.language import FUNCTIONS, Mnemonic
from ptxtool.dsl.operands import Argument
from ptxtool.dsl.promotion import is_whole, may_reach_top_bit
from ptxtool.dsl.sequences import items_of, iterate
from ptxtool.dsl.values import (
    PRED,
    S64,
    Lazy,
    ListValue,
    Range,
    Table,
    TypedValue,
    View,
    Word,
    describe,
    flatten,
)
from ptxtool.embedded.python.literals import embedded
from ptxtool.ir import Space


class BuiltinCall(NamedTuple):
    """A call of a known function."""

    code: Code
    name: str
    arguments: Sequence[Argument]
    options: Mapping[str, Argument]

    def positional(self, least: int, most: int | None = None) -> list[object]:
        """The arguments of a function that takes no keywords."""
        count = len(self.arguments)
        if self.options or count < least or count > (count if most is None else most):
            counts = (
                f"{least}"
                if least == most
                else f"{least} to {most}"
                if most
                else f"{least} or more"
            )
            message = f"in a kernel, `{self.name}` takes {counts} argument{'s' * (most != 1)}"
            raise self.code.refuse(rules.BAD_CALL, message + ", by position" * bool(self.options))
        return [each.value for each in self.arguments]

    def bound(self) -> dict[str, Any]:
        """The arguments by name, as the function's declaration takes them."""
        try:
            signature = inspect.signature(FUNCTIONS[self.name])
            return signature.bind(*self.arguments, **self.options).arguments
        except TypeError as error:
            raise self.code.refuse(rules.BAD_CALL, f"`{self.name}`: {error}") from None

    def values(self) -> dict[str, object]:
        """The same without their places."""
        return {name: each.value for name, each in self.bound().items()}

    def text(self, argument: Argument) -> Source:
        """A string, placed in the file."""
        if not isinstance(argument.value, str):
            with self.code.at(argument.span):
                message = f"`{self.name}` takes a string here, not {describe(argument.value)}"
                raise self.code.refuse(rules.NOT_CONSTANT, message)
        self.code.spend((argument.span.end - argument.span.start) // 16)
        return embedded(argument.value, argument.span)


def _ptx(call: BuiltinCall) -> object:
    call.positional(1, 1)
    text = call.text(call.arguments[0])
    instructions.check_spelling(text)
    return Mnemonic(text.text)


def _sreg(call: BuiltinCall) -> object:
    return instructions.read_special(call.code, call.text(call.bound()["name"]).text)


def _inline_ptx(call: BuiltinCall) -> object:
    given = call.bound()
    return inline_ptx(call.code, call.text(given["text"]), given.get("inputs", ()), call.options)


def _array(space: Space, call: BuiltinCall) -> object:
    given = call.values()
    return memory.declare(
        call.code, space, given["element"], given.get("shape"), given.get("align")
    )


def _address_of(call: BuiltinCall) -> object:
    """The compiler gives this an element's place rather than its value."""
    place = call.values()["element"]
    if not isinstance(place, View):
        message = f"`address_of` takes an array or its element, not {describe(place)}"
        raise call.code.refuse(rules.BAD_CALL, message)
    return replace(place, shape=None, strides=None)


def _range(call: BuiltinCall) -> object:
    bounds: list[int | TypedValue] = []
    for each in call.positional(1, 3):
        if not (isinstance(each, int) or (isinstance(each, TypedValue) and is_whole(each.type))):
            raise call.code.refuse(rules.KERNEL_TYPE, f"`range` cannot take {describe(each)}")
        check_numbers(call.code, "range", each)
        bounds.append(each)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if step == 0:
        raise call.code.refuse(rules.CONSTANT_FAILURE, "a range's step cannot be zero")
    return Range(start, stop, step)


def _len(call: BuiltinCall) -> object:
    (value,) = call.positional(1, 1)
    if isinstance(value, View) and value.shape:
        return memory.sides_of(value)[0]
    if isinstance(value, View):
        raise call.code.refuse(rules.KERNEL_TYPE, "a pointer has no length", "pass an `Array`")
    return len(_sequence(call, value))


def _sequence(call: BuiltinCall, value: object) -> tuple[object, ...]:
    if isinstance(value, Lazy):
        message = f"`{call.name}` cannot take an iterator"
        raise call.code.refuse(rules.KERNEL_TYPE, message, "write `tuple(...)` around it")
    return items_of(call.code, value)


def _extreme(call: BuiltinCall) -> object:
    values: Sequence[object] = call.positional(1)
    values = items_of(call.code, values[0]) if len(values) == 1 else values
    if not any(isinstance(each, TypedValue) for each in flatten(tuple(values))):
        return evaluate(call.code, f"`{call.name}`", OPERATORS[call.name], values)
    return combine_all(call.code, call.name, values[0], values[1:])


def _sum(call: BuiltinCall) -> object:
    first, *start = call.positional(1, 2)
    return combine_all(call.code, "+", start[0] if start else 0, items_of(call.code, first))


def _any_or_all(call: BuiltinCall) -> object:
    code, (source,) = call.code, call.positional(1, 1)
    decisive = call.name == "any"
    tests = (
        convert(code, x, PRED) if isinstance(x, TypedValue) else constant_truth(code, x)
        for x in iterate(code, source)
    )
    if not isinstance(source, Lazy):
        return combine_all(code, "|" if decisive else "&", not decisive, tests)
    return first_decisive(code, tests, decisive)


def _abs(call: BuiltinCall) -> object:
    (value,) = call.positional(1, 1)
    if isinstance(value, TypedValue):
        return unary(call.code, "abs", value)
    return evaluate(call.code, "`abs`", abs, value)


def _cast(python: type, call: BuiltinCall) -> object:
    """`int`, `float` and `bool`. They keep a literal a literal."""
    code, (value,) = call.code, call.positional(1, 1)
    if isinstance(value, int | float | str):
        return evaluate(code, f"`{call.name}`", python, value)
    if python is bool:
        return convert(code, value, PRED)
    check_numbers(code, call.name, value)
    assert isinstance(value, TypedValue)
    if python is float:
        return as_float(code, value)
    whole = maths.whole("rzi", code, value)
    # One writes `int` around a fixed-width integer so that what follows does not wrap.
    if whole.type.bits > 32 or (isinstance(value, TypedValue) and value.type == PRED):
        return whole
    wide = convert(code, whole, S64)
    return replace(wide, nonnegative=True, weak=True) if may_reach_top_bit(whole) else wide


def _isinstance(call: BuiltinCall) -> object:
    """For a helper that takes a number or a tuple. A value's type is its `dtype`."""
    value, kind = call.positional(2, 2)
    if kind != Word("tuple"):
        message = "in a kernel, `isinstance` asks only about `tuple`"
        raise call.code.refuse(rules.BAD_CALL, message, "compare a type: `x.dtype is f32`")
    return isinstance(value, tuple)


def _divmod(call: BuiltinCall) -> object:
    left, right = call.positional(2, 2)
    return tuple(combine(call.code, symbol, left, right) for symbol in ("//", "%"))


def _zip(call: BuiltinCall) -> object:
    code, strict = call.code, call.options.get("strict")
    if call.options.keys() - {"strict"}:
        raise code.refuse(rules.BAD_CALL, "`zip` takes no keyword but `strict`")
    columns = [iterate(code, each.value) for each in call.arguments]
    checked = bool(strict and integer(code, strict.value, "`strict`"))

    def rows() -> Iterator[object]:
        try:
            yield from zip(*columns, strict=checked)
        except ValueError:
            message = "with `strict`, `zip` takes tuples of one length"
            raise code.refuse(rules.BAD_CALL, message) from None

    return Lazy(rows())


def _enumerate(call: BuiltinCall) -> object:
    items, *start = call.positional(1, 2)
    first = integer(call.code, start[0], "the start") if start else 0
    return Lazy(enumerate(iterate(call.code, items), first))


def _reversed(call: BuiltinCall) -> object:
    (items,) = call.positional(1, 1)
    if isinstance(items, Range):
        return backwards(call.code, items)
    if isinstance(items, View) and items.shape:
        return Lazy(iterate(call.code, views.part_of(call.code, items, [slice(None, None, -1)])))
    if isinstance(items, ListValue):
        return Lazy(lists.elements(call.code, items, backwards=True))
    return Lazy(reversed(_sequence(call, items)))


def _math(call: BuiltinCall) -> object:
    options = {name: each.value for name, each in call.options.items()}
    values = (each.value for each in call.arguments)
    return maths.apply(call.code, call.name.removeprefix("math."), *values, **options)


def _print(call: BuiltinCall) -> None:
    code, given = call.code, {name: each.value for name, each in call.options.items()}
    ends = [given.pop(name, None) for name in ("sep", "end")]
    if given.keys() - {"flush"} or not all(isinstance(each, str | None) for each in ends):
        raise code.refuse(rules.BAD_CALL, "`print` takes `sep=` and `end=`, as constant strings")
    separator, end = (str(x) if x is not None else y for x, y in zip(ends, " \n", strict=True))
    line = printing.joined(code, [printing.shown(code, x.value) for x in call.arguments], separator)
    printing.write(code, printing.joined(code, [line, end]))


def _dict(call: BuiltinCall) -> object:
    code, entries = call.code, dict[object, object]()
    for given in call._replace(options={}).positional(0, 1):
        for row in given.entries.items() if isinstance(given, Table) else items_of(code, given):
            if len(pair := items_of(code, row)) != 2:
                raise code.refuse(rules.BAD_CALL, "`dict` takes pairs of a key and a value")
            entries[tables.key_of(code, pair[0])] = pair[1]
    return Table(entries | {name: kept(code, x.value) for name, x in call.options.items()})


def _items(call: BuiltinCall) -> tuple[object, ...]:
    return items_of(call.code, *call.positional(0, 1) or [()])


PYTHON: dict[str, Callable[[BuiltinCall], object]] = {
    "range": _range,
    "len": _len,
    "min": _extreme,
    "max": _extreme,
    "sum": _sum,
    "any": _any_or_all,
    "all": _any_or_all,
    "abs": _abs,
    "divmod": _divmod,
    "isinstance": _isinstance,
    "int": partial(_cast, int),
    "float": partial(_cast, float),
    "bool": partial(_cast, bool),
    "round": lambda call: maths.round_(call.code, *call.positional(1, 2)),
    "pow": lambda call: maths.power(call.code, *call.positional(2, 2)),
    "str": lambda call: printing.shown(call.code, call.positional(1, 1)[0]),
    "print": _print,
    "tuple": _items,
    "list": lambda call: lists.new_list(call.code, _items(call)),
    "dict": _dict,
    "zip": _zip,
    "enumerate": _enumerate,
    "reversed": _reversed,
    **{f"math.{name}": _math for name in maths.NAMES},
}
"""What a kernel can call of Python's own."""

KNOWN: dict[str, Callable[[BuiltinCall], object]] = {
    **PYTHON,
    "ptx": _ptx,
    "sreg": _sreg,
    "inline_ptx": _inline_ptx,
    "shared_array": partial(_array, Space.SHARED),
    "local_array": partial(_array, Space.LOCAL),
    "address_of": _address_of,
    "unroll": lambda call: items_of(call.code, call.values()["items"]),
    "wgmma_descriptor": lambda call: descriptors.matrix_descriptor(call.code, False, call.values()),
    "tcgen05_descriptor": lambda call: descriptors.matrix_descriptor(
        call.code, True, call.values()
    ),
    "tcgen05_instruction_descriptor": lambda call: descriptors.instruction_descriptor(
        call.code, call.values()
    ),
}
