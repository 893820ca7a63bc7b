"""`math`, `round` and `**`. What PTX has no exact instruction for is a call of libdevice."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from ptxtool.dsl import pairs, rules
from ptxtool.dsl.arithmetic import (
    as_float,
    binary,
    check_numbers,
    combine,
    combine_all,
    in_any_precision,
    mismatch,
    on_float,
    rounded,
    unary,
)
from ptxtool.dsl.code import Code
from ptxtool.dsl.constants import evaluate, fold, integer, too_large
from ptxtool.dsl.conversions import constant, convert, instruction, reinterpret, select
from ptxtool.dsl.promotion import (
    are_weak_operands,
    float_type,
    integer_type,
    is_beyond_f32,
    is_nonnegative,
    is_real,
    is_whole,
    may_outgrow,
    may_reach_top_bit,
)
from ptxtool.dsl.sequences import items_of
from ptxtool.dsl.values import F32, F64, PRED, S32, S64, U32, U64, TypedValue, describe
from ptxtool.ir import Name, Not, Type

CONSTANTS = {name: getattr(math, name) for name in ("pi", "e", "tau", "inf", "nan")}
_MOST_MULTIPLIED = 4
"""A higher power of a float would lose more by multiplying than `pow` does."""
_LARGEST_COUNT = 1000
_Compute = Callable[..., TypedValue]


def _as_floats(code: Code, compute: _Compute, *values: object) -> TypedValue:
    """A function of floats, in the type in which they meet. Halves are worked out in `f32`."""

    def typed(type: Type) -> TypedValue:
        working = F64 if any(map(is_beyond_f32, values)) else F32 if type.bits == 16 else type
        result = compute(*(convert(code, each, working) for each in values))
        return convert(code, result, type)

    given = float_type(values)
    return typed(given) if given else in_any_precision(typed)


def _call(code: Code, name: str, *values: TypedValue, result: Type | None = None) -> TypedValue:
    type = values[0].type
    made = code.call(f"__nv_{name}{'f' * (type == F32)}", result or type, *values)
    code.removable.add(made)
    return TypedValue(result or type, Name(made.operands[0].names[0]))


def _libdevice(name: str, code: Code, *values: object) -> TypedValue:
    return _as_floats(code, partial(_call, code, name), *values)


def _instruction(opcode: str, code: Code, *values: object) -> TypedValue:
    return _as_floats(code, partial(instruction, code, opcode), *values)


def _test(opcode: str, code: Code, value: TypedValue) -> TypedValue:
    wide = convert(code, value, F64 if value.weak or value.type.bits == 64 else F32)
    return instruction(code, opcode, wide, result=PRED)


def whole(mode: str, code: Code, value: TypedValue) -> TypedValue:
    """A number as an integer, rounded in one of PTX's modes."""
    if is_real(value):
        return rounded(code, mode, value)
    return unary(code, "+", value) if value.type == PRED else value


def _log(code: Code, value: object, *base: object) -> object:
    if not base:
        return _libdevice("log", code, value)

    def compute(x: TypedValue, y: TypedValue) -> TypedValue:
        return instruction(code, "div.rn", _call(code, "log", x), _call(code, "log", y))

    return _as_floats(code, compute, value, *base)


def _log2(code: Code, value: object) -> TypedValue:
    """In `f64`, libdevice gives just under 3 for 8, which `int` would make 2."""

    def compute(x: TypedValue) -> TypedValue:
        result = _call(code, "log2", x)
        if x.type == F32:
            return result
        exact = binary(code, "==", binary(code, "<<", reinterpret(code, x, U64), 12), 0)
        return select(code, exact, _nearest(code, result), result)

    return _as_floats(code, compute, value)


def _nearest(code: Code, x: TypedValue) -> TypedValue:
    return instruction(code, "cvt.rni.f64", x)


def _raised(code: Code, x: TypedValue, y: TypedValue) -> TypedValue:
    """In `f64`, libdevice gives just under 2048 for `pow(2, 11)`."""
    result = _call(code, "pow", x, y)
    if x.type == F32:
        return result
    tests = [binary(code, "==", _nearest(code, each), each) for each in (x, y)]
    tests += binary(code, ">=", y, 0), binary(code, "<", instruction(code, "abs", result), 2**50)
    return select(code, reduce(partial(binary, code, "&"), tests), _nearest(code, result), result)


def _square_root(code: Code, x: TypedValue) -> TypedValue:
    """As a power, it has no negative zero, and takes the negative infinity."""
    size = instruction(code, "abs", x)
    taken = select(code, binary(code, "==", x, -math.inf), size, x)
    return instruction(code, "abs", instruction(code, "sqrt.rn", taken))


def _pow(code: Code, base: object, exponent: object) -> TypedValue:
    """An integer exponent is rounded to a float, so its parity is taken first."""
    if base == 2:
        return _as_floats(code, lambda _, y: _call(code, "exp2", y), base, exponent)
    if exponent == 0.5:
        return _as_floats(code, lambda x, _: _square_root(code, x), base, exponent)
    if is_real(exponent):
        return _as_floats(code, partial(_raised, code), base, exponent)
    # Python rounds it to a double, which from 2**53 on is even.
    small = combine(code, "<", exponent, 2**53), combine(code, ">", exponent, -(2**53))
    odd = convert(code, combine_all(code, "&", exponent, small), PRED)

    def compute(x: TypedValue, y: TypedValue) -> TypedValue:
        size = _raised(code, instruction(code, "abs", x), y)
        return select(code, odd, instruction(code, "copysign", x, size), size)

    return _as_floats(code, compute, base, exponent)


def _hypot(code: Code, first: object, *rest: object) -> TypedValue:
    return reduce(partial(_libdevice, "hypot", code), rest, _instruction("abs", code, first))


def _scaled(factor: float, code: Code, value: object) -> TypedValue:
    return _as_floats(code, lambda x: binary(code, "*", x, factor), value)


def _ldexp(code: Code, value: object, exponent: object) -> TypedValue:
    if is_real(exponent):
        raise mismatch(code, "math.ldexp", value, exponent)
    held = combine(code, "max", convert(code, combine(code, "min", exponent, 9999), S64), -9999)
    return _as_floats(code, lambda x: _call(code, "ldexp", x, convert(code, held, S32)), value)


def _exponent(code: Code, x: TypedValue) -> TypedValue:
    """That of `frexp`, which is 0 for a zero, an infinity and a NaN."""
    usual = binary(code, "&", _test("testp.finite", code, x), binary(code, "!=", x, 0))
    found = binary(code, "+", _call(code, "ilogb", x, result=S32), 1)
    return select(code, usual, found, constant(code, 0, S32))


def _frexp(code: Code, value: TypedValue) -> object:
    exponent = _exponent(code, convert(code, value, F64 if value.weak else _wide(value)))
    return _ldexp(code, value, unary(code, "-", exponent)), exponent


def _wide(value: TypedValue) -> Type:
    return F32 if is_real(value) and value.type != F64 else F64


def _modf(code: Code, value: object) -> object:
    def integral(x: TypedValue) -> TypedValue:
        return instruction(code, f"cvt.rzi.{x.type.name}", x)

    def fraction(x: TypedValue) -> TypedValue:
        rest, zero = binary(code, "-", x, integral(x)), constant(code, 0, x.type)
        size = select(code, _test("testp.infinite", code, x), zero, rest)
        return instruction(code, "copysign", x, size)

    return _as_floats(code, fraction, value), _as_floats(code, integral, value)


def _neighbours(name: str, code: Code, *values: object) -> None:
    """These depend on the precision itself, so it must be one that libdevice has."""
    if float_type(values) not in (F32, F64):
        advice = "convert it first, with `f32(...)` or `f64(...)`"
        raise mismatch(code, f"math.{name}", *values, help=advice)


def _nextafter(code: Code, value: object, towards: object) -> TypedValue:
    _neighbours("nextafter", code, value)
    return _libdevice("nextafter", code, value, towards)


def _ulp(code: Code, value: TypedValue) -> TypedValue:
    _neighbours("ulp", code, value)
    size = unary(code, "abs", value)
    above, below = (_nextafter(code, size, each) for each in (math.inf, 0.0))
    up, down = binary(code, "-", above, size), binary(code, "-", size, below)
    return select(code, _test("testp.infinite", code, above), down, up)


def _isclose(
    code: Code, a: object, b: object, rel_tol: object = 1e-9, abs_tol: object = 0.0
) -> object:
    def compute(x: TypedValue, y: TypedValue) -> TypedValue:
        distance = unary(code, "abs", binary(code, "-", x, y))
        size = instruction(code, "max", unary(code, "abs", x), unary(code, "abs", y))
        allowed = binary(code, "max", binary(code, "*", size, rel_tol), abs_tol)
        near = binary(code, "<=", distance, allowed)
        near = binary(code, "&", near, _test("testp.finite", code, size))
        return binary(code, "|", near, binary(code, "==", x, y))

    type = F32 if (given := float_type([a, b])) and given != F64 else F64
    return compute(convert(code, a, type), convert(code, b, type))


def _repeat(
    code: Code, state: Sequence[TypedValue], step: Callable[..., Sequence[TypedValue]]
) -> TypedValue:
    """Take steps until the last value is zero, and give the first."""
    held, head, end = [*map(code.copied, state)], code.fresh("$loop"), code.fresh("$done")
    code.place(head)
    code.emit("bra", Name(end), guard=Not(code.in_register(binary(code, "!=", held[-1], 0))))
    for target, value in zip(held, [*map(code.copied, step(*held))], strict=True):
        code.copy(target, value)
    code.emit("bra", Name(head))
    code.place(end)
    return held[0]


def _integers(code: Code, name: str, values: Sequence[object]) -> Type:
    if any(map(is_real, values)):
        raise mismatch(code, f"math.{name}", *values)
    if not (type := integer_type(values)):
        advice = "convert them to one type, with `s64(...)` or `u64(...)`"
        raise mismatch(code, f"math.{name}", *values, help=advice)
    weak = are_weak_operands(*values)
    return S64 if weak or (type.bits == 32 and any(map(may_outgrow, values))) else type


def _sizes(code: Code, name: str, values: Sequence[object]) -> list[TypedValue]:
    """The `abs` of some integers, in the type in which they meet."""
    type = _integers(code, name, values)
    weak = are_weak_operands(*values) or any(map(may_reach_top_bit, values))

    def size(value: object) -> TypedValue:
        met = convert(code, value, type)
        return met if is_nonnegative(value) else unary(code, "abs", met)

    return [replace(size(each), nonnegative=True, weak=weak) for each in values]


def _gcd(code: Code, *values: object) -> TypedValue:
    def euclid(a: TypedValue, b: TypedValue) -> Sequence[TypedValue]:
        return b, instruction(code, "rem", a, b)

    def both(a: TypedValue, b: TypedValue) -> TypedValue:
        return _repeat(code, (a, b), euclid)

    sizes = _sizes(code, "gcd", values)
    type, weak = sizes[0].type, sizes[0].weak
    unsigned = [convert(code, each, U64 if type.bits == 64 else U32) for each in sizes]
    return replace(convert(code, reduce(both, unsigned), type), nonnegative=True, weak=weak)


def _lcm(code: Code, *values: object) -> TypedValue:
    def both(a: TypedValue, b: TypedValue) -> TypedValue:
        part = binary(code, "//", a, binary(code, "max", _gcd(code, a, b), 1))
        return binary(code, "*", part, b)

    return reduce(both, _sizes(code, "lcm", values))


def _isqrt(code: Code, value: TypedValue) -> TypedValue:
    """The root in `f64` is off by one at most."""
    type, whole = _integers(code, "isqrt", [value]), convert(code, value, U64)
    root = convert(code, instruction(code, "sqrt.rn", convert(code, whole, F64)), U64)
    root = binary(code, "min", root, 2**32 - 1)
    root = binary(code, "-", root, binary(code, ">", binary(code, "*", root, root), whole))
    rest = binary(code, "-", whole, binary(code, "*", root, root))
    root = binary(code, "+", root, binary(code, ">", rest, binary(code, "*", root, 2)))
    return replace(convert(code, root, type), nonnegative=True, weak=are_weak_operands(value))


_ONE_ARGUMENT = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 lgamma"
_ONE_ARGUMENT += " log10 log1p sin sinh tan tanh"
_TWO_ARGUMENTS = "atan2 fmod remainder"
_OF_FLOATS: dict[str, tuple[range, Callable[..., object]]] = {
    **{name: (range(1, 2), partial(_libdevice, name)) for name in _ONE_ARGUMENT.split()},
    **{name: (range(2, 3), partial(_libdevice, name)) for name in _TWO_ARGUMENTS.split()},
    "gamma": (range(1, 2), partial(_libdevice, "tgamma")),
    "pow": (range(2, 3), _pow),
    "log2": (range(1, 2), _log2),
    "log": (range(1, 3), _log),
    "hypot": (range(1, 1000), _hypot),
    "sqrt": (range(1, 2), lambda code, x: on_float(code, "sqrt.rn", as_float(code, x))),
    "fabs": (range(1, 2), partial(_instruction, "abs")),
    "fma": (range(3, 4), partial(_instruction, "fma.rn")),
    "copysign": (range(2, 3), lambda code, x, sign: _instruction("copysign", code, sign, x)),
    "degrees": (range(1, 2), partial(_scaled, 180 / math.pi)),
    "radians": (range(1, 2), partial(_scaled, math.pi / 180)),
}
"""The functions from floats to a float, which take pairs too, with their numbers of arguments."""
_OTHERS: dict[str, tuple[range, Callable[..., object]]] = {
    "floor": (range(1, 2), partial(whole, "rmi")),
    "ceil": (range(1, 2), partial(whole, "rpi")),
    "trunc": (range(1, 2), partial(whole, "rzi")),
    "isnan": (range(1, 2), partial(_test, "testp.notanumber")),
    "isinf": (range(1, 2), partial(_test, "testp.infinite")),
    "isfinite": (range(1, 2), partial(_test, "testp.finite")),
    "isclose": (range(2, 3), _isclose),
    "frexp": (range(1, 2), _frexp),
    "ldexp": (range(2, 3), _ldexp),
    "modf": (range(1, 2), _modf),
    "nextafter": (range(2, 3), _nextafter),
    "ulp": (range(1, 2), _ulp),
    "gcd": (range(1, 1000), _gcd),
    "lcm": (range(1, 1000), _lcm),
    "isqrt": (range(1, 2), _isqrt),
}
_OF_SEQUENCES = ("dist", "fsum", "prod", "sumprod")
_COUNTS = ("comb", "factorial", "perm")
NAMES = (*_OF_FLOATS, *_OTHERS, *_OF_SEQUENCES, *_COUNTS)


def _on_constants(code: Code, name: str, *values: object, **options: object) -> object:
    counts = [len(values), *(x for x in values if isinstance(x, int) and name in _COUNTS)]
    if max(counts) > _LARGEST_COUNT:
        raise too_large(code, "count")
    if not hasattr(math, name):
        message = f"this Python has no `math.{name}` for constants"
        raise code.refuse(rules.CONSTANT_FAILURE, message, "give one argument a type")
    return evaluate(code, f"`math.{name}`", partial(getattr(math, name), **options), *values)


def _of_sequences(code: Code, name: str, *given: object, **options: object) -> object:
    rows = [items_of(code, each) for each in given]
    if name == "prod" and len(rows) == 1 and options.keys() <= {"start"}:
        return combine_all(code, "*", options.get("start", 1), rows[0])
    if name != "prod" and not any(isinstance(x, TypedValue) for row in rows for x in row):
        return _on_constants(code, name, *rows, **options)
    if name == "fsum":
        raise code.refuse(rules.NOT_CONSTANT, "`math.fsum` takes only constants", "use `sum`")
    if name == "prod" or len(rows) != 2 or len(rows[0]) != len(rows[1]) or options:
        takes = "one tuple" if name == "prod" else "two tuples of one length"
        raise code.refuse(rules.BAD_CALL, f"`math.{name}` takes {takes}")
    if name == "dist":
        return _hypot(code, *(_difference(code, *each) for each in zip(*rows, strict=True)))
    return combine_all(code, "+", 0, [combine(code, "*", *x) for x in zip(*rows, strict=True)])


def _difference(code: Code, a: object, b: object) -> object:
    """Python makes floats of two integers first, so their difference does not wrap."""
    if is_real(a) or is_real(b) or not any(isinstance(each, TypedValue) for each in (a, b)):
        return combine(code, "-", a, b)
    check_numbers(code, "math.dist", a, b)
    exact = binary(code, "-", convert(code, a, F64), convert(code, b, F64))
    return in_any_precision(partial(convert, code, exact))


def apply(code: Code, name: str, /, *values: object, **options: object) -> object:
    """One of `NAMES`."""
    if name in _OF_SEQUENCES:
        return _of_sequences(code, name, *values, **options)
    if not any(isinstance(each, TypedValue) for each in (*values, *options.values())):
        return _on_constants(code, name, *values, **options)
    if name in _COUNTS:
        raise code.refuse(rules.NOT_CONSTANT, f"`math.{name}` takes only constants")
    counts, function = _OF_FLOATS.get(name) or _OTHERS[name]
    keywords = {"rel_tol", "abs_tol"} if name == "isclose" else set()
    if len(values) not in counts or options.keys() - keywords:
        given = " and ".join([*map(describe, values), *(f"`{each}=`" for each in options)])
        raise code.refuse(rules.BAD_CALL, f"`math.{name}` cannot take {given}")
    if name in _OF_FLOATS and any(map(pairs.is_pair, values)):
        if name == "fma":
            return instruction(code, "fma.rn", *pairs.spread(code, name, values))
        return pairs.each_half(code, name, partial(function, code), *values)
    check_numbers(code, f"math.{name}", *values, *options.values())
    return function(code, *values, **options)


def round_(code: Code, value: object, digits: object = None) -> object:
    """`round`. With digits it scales in `f64` as NumPy does, where Python works in decimal."""
    places = None if digits is None else integer(code, digits, "the number of digits")
    if places is not None and abs(places) > 300:
        raise too_large(code, "number of digits")
    if not isinstance(value, TypedValue):
        return evaluate(code, "`round`", round, value, places)
    check_numbers(code, "round", value)
    if places is None or (places >= 0 and not is_real(value)):
        return whole("rni", code, value)
    if not is_real(value):
        raise mismatch(code, "round", value, places, help="round `f64(x)` instead")
    there, back = ("*", "/") if places >= 0 else ("/", "*")
    wide, scale = convert(code, value, F64), 10.0 ** abs(places)
    scaled = instruction(code, "cvt.rni.f64", binary(code, there, wide, scale))
    result = select(
        code, _test("testp.finite", code, scaled), binary(code, back, scaled, scale), wide
    )
    return (
        in_any_precision(partial(convert, code, result))
        if value.weak
        else convert(code, result, value.type)
    )


def _multiplied(code: Code, base: TypedValue, exponent: int) -> TypedValue:
    if not exponent:
        if is_whole(base.type) and are_weak_operands(base):
            return replace(constant(code, 1, S32), weak=True, bounds=(1, 1))
        one = partial(constant, code, 1.0 if pairs.is_pair(base) else 1)
        return in_any_precision(one) if is_real(base) and base.weak else one(base.type)
    result = base
    for bit in f"{abs(exponent):b}"[1:]:
        result = binary(code, "*", result, result)
        result = binary(code, "*", result, base) if bit == "1" else result
    return binary(code, "/", 1, result) if exponent < 0 else result


def _integer_power(code: Code, base: object, exponent: TypedValue) -> TypedValue:
    if not is_nonnegative(exponent):
        advice = "a negative power is a float: write `float(x) ** n`, or `x ** u32(n)`"
        raise mismatch(code, "**", base, exponent, help=advice)
    if base == 2:
        return binary(code, "<<", 1, exponent)
    type = _integers(code, "pow", [base])

    def square(result: TypedValue, factor: TypedValue, rest: TypedValue) -> Sequence[TypedValue]:
        odd = convert(code, binary(code, "&", rest, 1), PRED)
        result = select(code, odd, binary(code, "*", result, factor), result)
        return result, binary(code, "*", factor, factor), binary(code, ">>", rest, 1)

    start = constant(code, 1, type), convert(code, base, type), convert(code, exponent, U64)
    weak = are_weak_operands(base)
    return replace(_repeat(code, start, square), nonnegative=is_nonnegative(base), weak=weak)


def power(code: Code, base: object, exponent: object) -> object:
    """`base ** exponent`"""
    if not isinstance(base, TypedValue) and not isinstance(exponent, TypedValue):
        return fold(code, "**", base, exponent)
    few = isinstance(exponent, int | float) and exponent in range(-1, _MOST_MULTIPLIED + 1)
    if pairs.is_pair(base) or pairs.is_pair(exponent):
        if not few:
            return apply(code, "pow", base, exponent)
    else:
        check_numbers(code, "**", base, exponent)
    real = is_real(base) or is_real(exponent) or (isinstance(exponent, int) and exponent < 0)
    if isinstance(exponent, TypedValue) and not real:
        return _integer_power(code, base, exponent)
    if real and not few:
        return _pow(code, base, exponent)
    assert isinstance(base, TypedValue) and isinstance(exponent, int | float)
    floating = not pairs.is_pair(base) and (exponent < 0 or is_real(exponent))
    factor = as_float(code, base) if floating else unary(code, "+", base)
    return _multiplied(code, factor, int(exponent))
