"""The functions that the compiler knows: ptxtool's own, and a few of Python's."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from ptxtool.diagnostics import Source
from ptxtool.frontend import descriptors, instructions, memory, rules
from ptxtool.frontend.arithmetic import binary, combine, combine_all, unary
from ptxtool.frontend.code import Code
from ptxtool.frontend.constants import evaluate, integer, items_of, limited
from ptxtool.frontend.conversions import convert, is_float, is_whole, typed
from ptxtool.frontend.files import embedded
from ptxtool.frontend.inline import inline_ptx
from ptxtool.frontend.language import FUNCTIONS, Mnemonic
from ptxtool.frontend.operands import Argument
from ptxtool.frontend.values import F32, PRED, S32, Range, Value, View, Word, describe, is_number
from ptxtool.ir import Space, Type


class Call(NamedTuple):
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


def _ptx(call: Call) -> object:
    call.positional(1, 1)
    text = call.text(call.arguments[0])
    instructions.check_spelling(text)
    return Mnemonic(text.text)


def _sreg(call: Call) -> object:
    return instructions.read_special(call.code, call.text(call.bound()["name"]).text)


def _inline_ptx(call: Call) -> object:
    given = call.bound()
    return inline_ptx(call.code, call.text(given["text"]), given.get("inputs", ()), call.options)


def _array(space: Space, call: Call) -> object:
    given = call.values()
    return memory.declare(
        call.code, space, given["element"], given.get("shape"), given.get("align")
    )


def _address_of(call: Call) -> object:
    """The compiler gives this an element's place rather than its value."""
    place = call.values()["element"]
    if not isinstance(place, View):
        message = f"`address_of` takes an array or its element, not {describe(place)}"
        raise call.code.refuse(rules.BAD_CALL, message)
    return replace(place, shape=None)


def _range(call: Call) -> object:
    bounds: list[int | Value] = []
    for each in call.positional(1, 3):
        if not (isinstance(each, int) or (isinstance(each, Value) and is_whole(each.type))):
            raise call.code.refuse(rules.KERNEL_TYPE, f"`range` cannot take {describe(each)}")
        bounds.append(each)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if step == 0:
        raise call.code.refuse(rules.CONSTANT_FAILURE, "a range's step cannot be zero")
    return Range(start, stop, step)


def _len(call: Call) -> object:
    (value,) = call.positional(1, 1)
    if isinstance(value, View) and value.shape:
        return value.shape[0]
    if isinstance(value, View):
        raise call.code.refuse(rules.KERNEL_TYPE, "a pointer has no length", "pass an `Array`")
    return len(items_of(call.code, value))


def _extreme(call: Call) -> object:
    values: Sequence[object] = call.positional(1)
    values = items_of(call.code, values[0]) if len(values) == 1 else values
    if not any(isinstance(each, Value) for each in values):
        return evaluate(call.code, f"`{call.name}`", {"min": min, "max": max}[call.name], values)
    ordered = sorted(values, key=lambda each: not isinstance(each, Value))
    return reduce(partial(binary, call.code, call.name), ordered)


def _sum(call: Call) -> object:
    first, *start = call.positional(1, 2)
    values = (*start, *items_of(call.code, first))
    return combine_all(call.code, "+", values[0], values[1:]) if values else 0


def _any_or_all(call: Call) -> object:
    values = items_of(call.code, *call.positional(1, 1))
    tests = [convert(call.code, x, PRED) if isinstance(x, Value) else bool(x) for x in values]
    symbol = "|" if call.name == "any" else "&"
    return combine_all(call.code, symbol, call.name == "all", tests)


def _abs(call: Call) -> object:
    (value,) = call.positional(1, 1)
    if isinstance(value, Value):
        return unary(call.code, "abs", value)
    return evaluate(call.code, "`abs`", abs, value)


def _cast(python: type, keeps: Callable[[Type], bool], default: Type, call: Call) -> object:
    """`int`, `float` and `bool` keep a literal a literal, and a value of their kind as it is."""
    (value,) = call.positional(1, 1)
    if isinstance(value, int | float | str):
        return evaluate(call.code, f"`{call.name}`", python, value)
    if isinstance(value, Value) and keeps(value.type):
        return value
    return convert(call.code, value, default)


def _isinstance(call: Call) -> object:
    """For a helper that takes a number or a tuple. A value's type is its `dtype`."""
    value, kind = call.positional(2, 2)
    if kind != Word("tuple"):
        message = "in a kernel, `isinstance` asks only about `tuple`"
        raise call.code.refuse(rules.BAD_CALL, message, "compare a type: `x.dtype is f32`")
    return isinstance(value, tuple)


def _divmod(call: Call) -> object:
    left, right = call.positional(2, 2)
    return tuple(combine(call.code, symbol, left, right) for symbol in ("//", "%"))


def _zip(call: Call) -> object:
    columns = [items_of(call.code, each.value) for each in call.arguments]
    strict = call.options.get("strict")
    if call.options.keys() - {"strict"} or (
        strict and strict.value and len(set(map(len, columns))) > 1
    ):
        raise call.code.refuse(rules.BAD_CALL, "`zip` takes tuples, all of one length if `strict`")
    return limited(call.code, tuple(zip(*columns, strict=False)))


def _enumerate(call: Call) -> object:
    items, *start = call.positional(1, 2)
    first = integer(call.code, start[0], "the start") if start else 0
    return limited(call.code, tuple(enumerate(items_of(call.code, items), first)))


def _reversed(call: Call) -> object:
    (items,) = call.positional(1, 1)
    if isinstance(items, Range) and items.known is not None:
        backwards = items.known[::-1]
        return Range(backwards.start, backwards.stop, backwards.step)
    if isinstance(items, Range) and items.step == 1:
        last, before = (combine(call.code, "-", each, 1) for each in (items.stop, items.start))
        assert isinstance(last, int | Value) and isinstance(before, int | Value)
        return Range(last, before, -1)
    return items_of(call.code, items)[::-1]


_MATH_INSTRUCTIONS = {"sqrt": "sqrt.rn.{0}", "floor": "cvt.rmi.{0}.{0}", "ceil": "cvt.rpi.{0}.{0}"}
_MATH = (*_MATH_INSTRUCTIONS, "log", "log2", "log10", "exp", "exp2", "sin", "cos", "tan", "gcd")
MATH_CONSTANTS = {name: getattr(math, name) for name in ("pi", "e", "tau", "inf", "nan")}


def _math(call: Call) -> object:
    """Any of them on constants; at run time, those that PTX computes exactly."""
    code, name, values = call.code, call.name.removeprefix("math."), call.positional(1, 2)
    if not any(isinstance(each, Value) for each in values):
        return evaluate(code, f"`{call.name}`", getattr(math, name), *values)
    if name not in _MATH_INSTRUCTIONS or not is_number(*call.positional(1, 1)):
        advice = 'PTX has approximations, such as `ptx("ex2.approx.f32")`'
        raise code.refuse(rules.NOT_CONSTANT, f"`{call.name}` takes only constants", advice)
    value = typed(code, values[0])
    if name != "sqrt" and not is_float(value.type):
        return value
    wide = value if value.type.name == "f64" else convert(code, value, F32)
    result = code.compute(_MATH_INSTRUCTIONS[name].format(wide.type.name), wide.type, wide)
    return convert(
        code, result, S32 if name != "sqrt" else value.type if is_float(value.type) else F32
    )


PYTHON: dict[str, Callable[[Call], object]] = {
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
    "int": partial(_cast, int, is_whole, S32),
    "float": partial(_cast, float, is_float, F32),
    "bool": partial(_cast, bool, PRED.__eq__, PRED),
    "tuple": lambda call: items_of(call.code, *call.positional(1, 1)),
    "zip": _zip,
    "enumerate": _enumerate,
    "reversed": _reversed,
    **{f"math.{name}": _math for name in _MATH},
}
"""What a kernel can call of Python's own."""

KNOWN: dict[str, Callable[[Call], object]] = {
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
