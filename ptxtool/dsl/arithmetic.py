"""Python's operators on typed scalars."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ptxtool.dsl import pairs, rules
from ptxtool.dsl.code import Code, Refusal
from ptxtool.dsl.constants import OPERATORS, fold
from ptxtool.dsl.conversions import constant, convert, instruction, select, working_type
from ptxtool.dsl.division import divide_across_signs, divide_floats, divide_integers
from ptxtool.dsl.promotion import (
    bounds_of,
    fits,
    float_type,
    integer_type,
    is_arithmetic,
    is_beyond_f32,
    is_bits,
    is_flags,
    is_float,
    is_from_bits,
    is_nonnegative,
    is_real,
    is_weak,
    may_outgrow,
    may_reach_top_bit,
    promoted,
    stays_weak,
)
from ptxtool.dsl.values import F32, F64, PRED, S32, S64, U32, U64, TypedValue, describe
from ptxtool.ir import TYPES, Integer, Kind, Name, Not, Type

_TESTS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_PLAIN = {"+": "add", "-": "sub", "*": "mul", "min": "min", "max": "max"}
_ON_BITS = (*_BITWISE, "<<", ">>", "~")
_BY_SIZE = ("//", "%", "min", "max")
_ZEROS = (0, Integer(0))


def mismatch(code: Code, symbol: str, *operands: object, help: str | None = None) -> Refusal:
    """The refusal of an operator's operands."""
    given = " and ".join(map(describe, operands))
    return code.refuse(rules.KERNEL_TYPE, f"`{symbol}` cannot take {given}", help)


def check_numbers(code: Code, symbol: str, *operands: object) -> None:
    """Refuse what an operator or a function has no meaning for."""
    for each in operands:
        number = (
            is_arithmetic(each.type)
            if isinstance(each, TypedValue)
            else isinstance(each, int | float)
        )
        if not number or (is_real(each) and symbol in _ON_BITS):
            raise mismatch(code, symbol, *operands)
    for each in operands:
        if isinstance(each, TypedValue) and is_bits(each) and symbol not in (*_ON_BITS, "==", "!="):
            bits = each.type.bits
            advice = f"say what the bits are: `u{bits}(x)`, `s{bits}(x)`"
            advice += f", or `returns=f{bits}` on their instruction" * (bits > 8)
            raise mismatch(code, symbol, *operands, help=advice)


def binary(code: Code, symbol: str, left: object, right: object) -> TypedValue:
    """An operator, `min` or `max` on two numbers, of which at least one is no literal."""
    operands = left, right
    if any(map(pairs.is_pair, operands)) and symbol not in (*_TESTS, *_ON_BITS):
        whole = pairs.operate(code, symbol, left, right)
        return whole or pairs.each_half(code, symbol, partial(binary, code, symbol), left, right)
    check_numbers(code, symbol, *operands)
    if symbol == "/" or any(map(is_real, operands)):
        return _on_floats(code, symbol, left, right)
    if symbol in _BITWISE and all(map(_is_truth, operands)):
        return instruction(code, _BITWISE[symbol], *(convert(code, x, PRED) for x in operands))
    if (
        symbol in ("//", "%")
        and (right.operand if isinstance(right, TypedValue) else right) in _ZEROS
    ):
        raise code.refuse(rules.CONSTANT_FAILURE, "this divides by zero")
    if symbol in _TESTS:
        return _compare(code, symbol, left, right)
    if symbol == "%" and right == 2**64:
        return convert(code, left, U64)
    if symbol == "&":
        left, right = _as_mask(left, right), _as_mask(right, left)
    return _on_integers(code, symbol, promoted(left), promoted(right))


def _as_mask(mask: object, value: object) -> object:
    """A literal such as `~0x8080808080808080` has no type, but only its low 64 bits are used."""
    if isinstance(mask, int) and not fits(mask, U64) and is_nonnegative(value):
        return mask % 2**64
    return mask


def _on_integers(code: Code, symbol: str, left: object, right: object) -> TypedValue:
    """A shift has the type of what is shifted. What is weak is worked out with no wrapping."""
    shifts, bounds = symbol in ("<<", ">>"), _bounds(symbol, left, right)
    deciding = [left] if shifts else [left, right]
    type, weak = _meeting(code, symbol, deciding, bounds), stays_weak(deciding)
    if symbol == "<<" and may_outgrow(left) and isinstance(right, int) and right >= 32:
        type = S64  # Its low half is zero, so no type of 32 bits is meant.
    if symbol == "&" and type.bits == 64 and (_masks(left, right) or _masks(right, left)):
        type, weak, bounds = U32, True, (0, 2**32 - 1)
    grows = weak and type == S32 and (bounds is None or any(map(may_outgrow, deciding)))
    # A sum may be cut before or after, but a quotient or a choice needs all of its operands.
    whole = symbol in _BY_SIZE and any(map(may_outgrow, deciding))
    working = S64 if grows or (whole and type.bits == 32) else type
    if symbol in (">>", *_BY_SIZE) and working == S64 and _has_no_sign(deciding):
        working = U64
    if shifts:
        wide = _shift(code, symbol, _widened(code, left, working), right)
    elif symbol in _BY_SIZE and working == S64 and any(map(may_reach_top_bit, deciding)):
        wide = _across_signs(code, symbol, left, right)
    else:
        wide = _operate(code, symbol, _widened(code, left, working), _widened(code, right, working))
    if whole and type.bits == 32 and not weak:
        weak, grows, bounds = True, True, None  # The other's type says nothing of this result.
    if type == S64 and any(map(may_reach_top_bit, {"max": deciding, "%": [right]}.get(symbol, ()))):
        weak = True  # The result is not negative, and may be too large for the other's type.
    if grows:
        wide = convert(code, wide, S64)
    if symbol == "&" and type == U32 and not weak and not any(map(_is_unsigned, deciding)):
        weak, bounds = True, (0, 2**32 - 1)  # Only a literal asked for this type, as a mask does.
    nonnegative = _stays_nonnegative(symbol, is_nonnegative(left), is_nonnegative(right))
    from_bits, exact = any(map(is_from_bits, deciding)), wide if grows and bounds is None else None
    flags = symbol in _BITWISE and any(map(is_flags, deciding))
    if flags and not nonnegative:
        message = f"`{symbol}` of an `IntFlag` may be negative here, which its class would change"
        advice = "write `u32(x)` around the other operand, or `int(...)` around the flags"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    operand = convert(code, wide, type).operand
    return TypedValue(type, operand, nonnegative, weak, bounds, from_bits, exact, flags)


def _across_signs(code: Code, symbol: str, left: object, right: object) -> TypedValue:
    """A quotient, remainder or extreme of two values: one may be negative, and one above 2**63."""
    a, b = (convert(code, x, U64 if may_reach_top_bit(x) else S64) for x in (left, right))
    if symbol in ("//", "%"):
        return divide_across_signs(code, symbol, a, b)
    second = _compare(code, "<" if symbol == "min" else ">", right, left)
    return select(code, second, convert(code, b, S64), convert(code, a, S64))


def _masks(mask: object, value: object) -> bool:
    """Whether it is a weak mask, such as `(1 << n) - 1`, for 32 bits that have no sign."""
    narrow = isinstance(value, TypedValue) and value.type.bits == 32 and _is_unsigned(value)
    return narrow and isinstance(mask, TypedValue) and mask.weak


def _has_no_sign(values: Sequence[object]) -> bool:
    """Whether none is negative, and no signed type has a say in what their top bit means."""
    weak = all(map(is_weak, values)) or any(map(may_reach_top_bit, values))
    return weak and all(map(is_nonnegative, values))


def _is_unsigned(value: object) -> bool:
    """Whether it has been given a type with no sign, in which arithmetic is done."""
    if not isinstance(value, TypedValue) or is_weak(value):
        return False
    return value.type.bits >= 32 and value.type.kind is not Kind.SIGNED


def _is_truth(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, TypedValue) and value.type == PRED)


def _stays_nonnegative(symbol: str, left: bool, right: bool) -> bool:
    either = left or right
    rules = {"-": False, "&": either, "max": either, "%": right, "<<": left, ">>": left}
    return rules.get(symbol, left and right)


def _bounds(symbol: str, left: object, right: object) -> tuple[int, int] | None:
    """Those of an operator's result, if they are known and 64 bits hold them."""
    one, other = bounds_of(left), bounds_of(right)
    if not other or not is_weak(left):
        return None
    if symbol == "%":
        return min(other[0], 0), max(other[1], 0)
    if symbol == "&" and other[0] >= 0:
        return 0, other[1]
    if not one:
        return None
    size = max(abs(each) for each in (*one, *other))
    if symbol in _BITWISE or (symbol == "//" and other[0] <= 0 <= other[1]):
        top = 1 << max((~x if x < 0 else x).bit_length() for x in (*one, *other))
        signed = min(*one, *other) < 0
        ends = [-size * signed, size] if symbol == "//" else [-top * signed, top - 1]
    else:
        if symbol in ("<<", ">>"):
            other = min(max(other[0], 0), 65), min(max(other[1], 0), 65)
        function = OPERATORS[symbol]
        ends = [function(a, b) for a in one for b in other]
    return (min(ends), max(ends)) if integer_type(ends) else None


def _meeting(
    code: Code, symbol: str, operands: Sequence[object], bounds: tuple[int, int] | None
) -> Type:
    """Weak integers are worked out in a type that holds the result too."""
    overflows = bounds is None and all(map(bounds_of, operands))
    type = integer_type([*operands, *(bounds or ())], symbol, 64 if overflows else 32)
    if symbol == "-" and type == U64 and bounds is None and stays_weak(operands):
        message = "this difference may be negative or above 2**63, and no type holds both"
        advice = "convert its operands, with `s64(...)` or `u64(...)`"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    if type is None:
        given = " and ".join(map(describe, operands))
        advice = "convert one of them, with `s64(...)` or `u64(...)`"
        message = f"no type holds {'both ' * (len(operands) > 1)}{given}, for `{symbol}`"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    ends = [end for each in operands for end in bounds_of(each) or (-1,)] + [*(bounds or (-1,))]
    return U32 if type == S64 and all(fits(each, U32, exactly=True) for each in ends) else type


def _widened(code: Code, value: object, type: Type) -> TypedValue:
    """An `s32` that cannot be negative has no sign to extend, even if it has wrapped."""
    narrow = isinstance(value, TypedValue) and value.type.bits == 32 and not may_outgrow(value)
    if type == U64 and narrow and is_nonnegative(value):
        value = convert(code, value, U32)
    return convert(code, value, type)


def _signed_like(code: Code, value: object, other: object) -> object:
    """Untyped bits as a signed integer, if that is the only way for them to equal the other."""
    if not (isinstance(value, TypedValue) and is_from_bits(value)) or is_nonnegative(other):
        return value
    bits = value.type.bits
    if (signed := TYPES.get(f"s{bits}")) and integer_type([other], least=bits) == signed:
        return convert(code, value, signed)
    if not is_bits(value):
        return value
    advice = f"say what the bits are: `u{bits}(x)`, `s{bits}(x)`"
    raise mismatch(code, "==", value, other, help=advice)


def _compare(code: Code, symbol: str, left: object, right: object) -> TypedValue:
    """Integers are compared exactly, whatever their types. Untyped bits take the other's sign."""
    if symbol in ("==", "!="):
        left, right = _signed_like(code, left, right), _signed_like(code, right, left)
    sides = [convert(code, x, U64) if may_reach_top_bit(x) else x for x in (left, right)]
    left, right = sides
    if type := integer_type(sides, least=64 if any(map(may_outgrow, sides)) else 32):
        return _operate(code, symbol, _widened(code, left, type), _widened(code, right, type))
    if not isinstance(left, TypedValue) or not isinstance(right, TypedValue):
        beyond = OPERATORS[symbol](*(0 if isinstance(x, TypedValue) else x for x in sides))
        return constant(code, beyond, PRED)
    unsigned = _operate(code, symbol, convert(code, left, U64), convert(code, right, U64))
    signed = right if is_nonnegative(left) else left
    if OPERATORS[symbol](*(-1 if each is signed else 0 for each in sides)):
        return instruction(code, "or", binary(code, "<", signed, 0), unsigned)
    return instruction(code, "and", binary(code, ">=", signed, 0), unsigned)


def in_any_precision(compute: Callable[[Type], TypedValue]) -> TypedValue:
    """A weak float. It is worked out as both `f32` and `f64`; the one not used is dropped."""
    return replace(compute(F32), weak=True, exact=compute(F64))


def _on_floats(code: Code, symbol: str, left: object, right: object) -> TypedValue:
    given, beyond = float_type([left, right]), any(map(is_beyond_f32, (left, right)))

    def compute(type: Type) -> TypedValue:
        wide = F64 if beyond else F32 if type.bits == 16 and symbol in ("/", "//", "%") else type
        a, b = (convert(code, each, working_type(wide)) for each in (left, right))
        result = _operate(code, symbol, a, b, fusing=given is not None or type == F32)
        return result if symbol in _TESTS else convert(code, result, type)

    if given or symbol in _TESTS:
        return compute(given or F64)
    if beyond or symbol == "%":  # The loop of `%` would stay, even if its result were not used.
        return in_any_precision(partial(convert, code, compute(F64)))
    return in_any_precision(compute)


def _operate(
    code: Code, symbol: str, a: TypedValue, b: TypedValue, fusing: bool = True
) -> TypedValue:
    """An operator on two values of one type."""
    real = is_float(a.type)
    if symbol in _TESTS:
        unordered = "u" * (symbol == "!=" and real)
        return instruction(code, f"setp.{_TESTS[symbol]}{unordered}", a, b, result=PRED)
    if symbol in _BITWISE:
        return code.compute(f"{_BITWISE[symbol]}.b{a.type.bits}", a.type, a, b)
    if real and symbol in ("min", "max"):  # Unlike PTX, Python keeps a NaN that comes first.
        return select(code, _operate(code, "<" if symbol == "min" else ">", b, a), b, a)
    if symbol in _PLAIN:
        mode = ".rn" * (not fusing and symbol in "+-*") if real else ".lo" * (symbol == "*")
        return instruction(code, _PLAIN[symbol] + mode, a, b)
    if symbol == "/":
        return instruction(code, "div.rn", a, b)
    return (divide_floats if real else divide_integers)(code, symbol, a, b)


def _shift(code: Code, symbol: str, left: TypedValue, right: object) -> TypedValue:
    type = left.type
    if isinstance(right, int):
        if right < 0:
            raise code.refuse(rules.CONSTANT_FAILURE, "a shift cannot be by a negative amount")
        right = min(right, type.bits)
    elif isinstance(right, TypedValue) and (right.type.bits == 64 or may_outgrow(right)):
        right = binary(code, "min", convert(code, right, U64), type.bits)
    spelling = f"shl.b{type.bits}" if symbol == "<<" else f"shr.{type.name}"
    return code.compute(spelling, type, left, convert(code, right, U32))


def as_float(code: Code, value: TypedValue) -> TypedValue:
    """`float(value)`"""
    kept = is_real(value) and value.type.bits > 16
    return value if kept else in_any_precision(partial(convert, code, value))


def on_float(code: Code, opcode: str, value: TypedValue) -> TypedValue:
    """An instruction with one float source, which may be weak."""

    def compute(type: Type) -> TypedValue:
        result = instruction(code, opcode, convert(code, value, working_type(type)))
        return convert(code, result, type)

    return in_any_precision(compute) if value.weak else compute(value.type)


def rounded(code: Code, mode: str, value: TypedValue) -> TypedValue:
    """A float as Python's `int`: an `s64`, which turns back into a float of any size unharmed."""
    source = convert(code, value, F64 if value.weak or value.type == F64 else F32)
    whole = instruction(code, f"cvt.{mode}.{source.type.name}", source)
    exact = instruction(code, "add.rn", whole, constant(code, 0, source.type))  # There is no -0.
    return replace(instruction(code, f"cvt.{mode}.s64", source, result=S64), exact=exact)


def unary(code: Code, symbol: str, value: TypedValue) -> TypedValue:
    """`-`, `+`, `~` or `abs`."""
    if pairs.is_pair(value) and symbol != "~":
        return value if symbol == "+" else instruction(code, symbol.replace("-", "neg"), value)
    check_numbers(code, symbol, value)
    if value.type == PRED and symbol == "~":
        raise mismatch(code, symbol, value, help="write `not x`, or `~s32(x)` for -1 or -2")
    if value.flags and symbol == "~":
        message = "this may be an `IntFlag`, whose `~` depends on its class"
        advice = "write `x ^ ALL` for the other members, or `~s32(x)` for an integer's"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    if is_float(value.type):
        return value if symbol == "+" else on_float(code, "neg" if symbol == "-" else "abs", value)
    unsigned = value.type.kind is not Kind.SIGNED or may_reach_top_bit(value)
    if symbol == "+" or (symbol == "abs" and unsigned):
        return value if value.type.bits >= 32 else binary(code, "+", value, 0)
    if value.type == U64 and value.weak:  # The result is not positive, and no type was asked for.
        bounds = None if may_reach_top_bit(value) else value.bounds
        value = replace(convert(code, value, S64), nonnegative=False, weak=True, bounds=bounds)
    if symbol == "~":
        return binary(code, "^", value, (1 << value.type.bits) - 1 if _is_unsigned(value) else -1)
    negated = binary(code, "-", 0, convert(code, value, S64) if value.type == U32 else value)
    if symbol == "-":
        return negated
    size = binary(code, "max", value, negated)
    return replace(size, nonnegative=True, bounds=size.bounds and (0, size.bounds[1]))


def first_decisive(code: Code, tests: Iterable[object], decisive: bool) -> TypedValue | bool:
    """`any` or `all`. The tests after the decisive one are not made: they might read too far."""
    result, done, last = None, code.fresh("$decided"), not decisive
    cells, made = code.cells, len(code.originals)
    for test in tests:
        if not result:
            cells, made = code.cells, len(code.originals)
        elif any(x is not cells.get(cell) for cell, x in code.cells.items() if cell < made):
            message = "a test that may be skipped cannot change a list or a `nonlocal` variable"
            raise code.refuse(rules.UNSUPPORTED_PYTHON, message, "use a `for` loop")
        if isinstance(test, TypedValue):
            result = result or code.copied(constant(code, decisive, PRED))
            guard = code.in_register(test)
            code.emit("bra", Name(done), guard=guard if decisive else Not(guard))
        elif test == decisive:
            last = decisive
            break
    if result is None:
        return last
    code.copy(result, constant(code, last, PRED))
    code.place(done)
    return result


def combine_all(code: Code, symbol: str, first: object, rest: Iterable[object]) -> object:
    """An operator between all of some values, from the left."""
    for each in rest:
        first = combine(code, symbol, first, each)
    return first


def combine(code: Code, symbol: str, left: object, right: object) -> object:
    """An operator on any two numbers; on literals it gives a literal."""
    if isinstance(left, TypedValue) or isinstance(right, TypedValue):
        return binary(code, symbol, left, right)
    return fold(code, symbol, left, right)
