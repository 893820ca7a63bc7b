"""Literals and constant expressions, folded as ptxas folds them: in 64 bits, by C's rules."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptxtool.ir.operands import Integer, Real

_MASK = 2**64 - 1

_PRECEDENCE = {
    symbol: level
    for level, symbols in enumerate(
        ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
    )
    for symbol in symbols.split()
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


class ConstantError(Exception):
    """A constant has no value. The arguments are a message and, perhaps, advice."""


class Constant(NamedTuple):
    """A value with its tidied spelling. `exact` holds the bits of a hexadecimal float."""

    value: int | float
    text: str = ""
    unsigned: bool = False
    exact: Real | None = None

    def operand(self) -> Integer | Real:
        """The constant in the IR."""
        if isinstance(self.value, int):
            return Integer(self.value, self.text)
        if self.exact:
            return Real(self.exact.bits, self.exact.width, self.text)
        return Real.of(self.value, 64, self.text)


def _wrapped(value: int, unsigned: bool) -> Constant:
    value &= _MASK
    return Constant(value if unsigned or value < 2**63 else value - 2**64, "", unsigned)


def integer_literal(text: str) -> int:
    """The value of an integer token."""
    digits = text.removesuffix("U")
    if digits == "WARP_SZ":
        return 32
    base = 10
    if digits[0] == "0":
        base = {"x": 16, "b": 2}.get(digits[1:2].lower(), 8)
        digits = digits[0 if base == 8 else 2 :].lstrip("0") or "0"
    # ptxas notices an overflow only if the number so far has its top bit set.
    value = 0
    for digit in digits:
        if value >= 2**63:
            raise ConstantError(f"`{text[:40]}` does not fit in 64 bits")
        value = (value * base + int(digit, 16)) & _MASK
    return value


def literal(kind: str, text: str) -> Constant:
    """The value of a number token of that kind."""
    if kind == "INTEGER":
        value = integer_literal(text)
        return Constant(value, text, value >= 2**63 or text.endswith("U"))
    if kind == "FLOAT":
        real = float(text)
        written_zero = not text.lower().partition("e")[0].strip("0.")
        if math.isinf(real) or (real < sys.float_info.min and not written_zero):
            raise ConstantError(
                f"`{text[:40]}` is out of the range of `.f64`",
                "write infinities and subnormal numbers as bits: `0d7FF0000000000000`",
            )
        return Constant(real, text)
    exact = Real(int(text[2:], 16), 32 if kind == "FLOAT32" else 64)
    return Constant(exact.value, text, exact=exact)


def _integer(constant: Constant, symbol: str) -> int:
    if not isinstance(constant.value, int):
        raise ConstantError(f"`{symbol}` takes integers, not floating-point constants")
    return constant.value


def unary(symbol: str, inner: Constant) -> Constant:
    """`+`, `-`, `!` or `~` of a constant."""
    if symbol == "+":
        result = inner
    elif symbol == "-" and isinstance(inner.value, float):
        result = Constant(-inner.value)
    elif symbol == "-":
        result = _wrapped(-_integer(inner, symbol), inner.unsigned)
    elif symbol == "!":
        result = Constant(int(not _integer(inner, symbol)))
    else:
        result = _wrapped(~_integer(inner, symbol), True)
    return result._replace(text=symbol + inner.text)


def cast(type_name: str, inner: Constant) -> Constant:
    """`(.s64)` or `(.u64)` of a constant."""
    if type_name not in (".s64", ".u64"):
        raise ConstantError(
            f"a constant cannot be cast to `{type_name}`",
            "only `(.s64)` and `(.u64)` exist",
        )
    result = _wrapped(_integer(inner, f"({type_name})"), type_name == ".u64")
    return result._replace(text=f"({type_name}){inner.text}")


def conditional(test: Constant, yes: Constant, no: Constant) -> Constant:
    """`test ? yes : no`"""
    for each in (test, yes, no):
        _integer(each, "?:")
    result = yes if test.value else no
    return result._replace(text=f"{test.text} ? {yes.text} : {no.text}")


def _same_kind(symbol: str, left: Constant, right: Constant) -> None:
    if isinstance(left.value, int) != isinstance(right.value, int):
        raise ConstantError(
            f"`{symbol}` cannot mix an integer with a floating-point constant",
            "PTX never converts constants: write `2.0` for `2`",
        )


def _binary(symbol: str, left: Constant, right: Constant) -> Constant:
    _same_kind(symbol, left, right)
    if symbol in "/%" and right.value == 0:
        raise ConstantError("this constant expression divides by zero")
    if isinstance(left.value, float) and symbol in _COMPARISONS:
        return Constant(int(_COMPARISONS[symbol](left.value, right.value)))
    if isinstance(left.value, float) and symbol in _ARITHMETIC:
        return Constant(_ARITHMETIC[symbol](left.value, right.value))
    a, b = _integer(left, symbol), _integer(right, symbol)
    if symbol in ("<<", ">>"):
        return _wrapped(a << (b & 63) if symbol == "<<" else a >> (b & 63), left.unsigned)
    if symbol in ("&&", "||"):
        return Constant(int(bool(a and b if symbol == "&&" else a or b)))
    unsigned = left.unsigned or right.unsigned or symbol == "%"
    if unsigned:
        a, b = a & _MASK, b & _MASK
    if symbol in _COMPARISONS:
        return Constant(int(_COMPARISONS[symbol](a, b)))
    if symbol == "%":
        return _wrapped(a % b, True)
    if symbol == "/":
        return _wrapped(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), unsigned)
    return _wrapped((_BITWISE.get(symbol) or _ARITHMETIC[symbol])(a, b), unsigned)


def chain(terms: Sequence[Constant], symbols: Sequence[str]) -> Constant:
    """Terms with a binary operator between each two."""
    values = [terms[0]]
    waiting: list[str] = []
    words = [terms[0].text]

    def apply(level: int) -> None:
        while waiting and _PRECEDENCE[waiting[-1]] >= level:
            right = values.pop()
            values[-1] = _binary(waiting.pop(), values[-1], right)

    for symbol, term in zip(symbols, terms[1:], strict=True):
        apply(_PRECEDENCE[symbol])
        waiting.append(symbol)
        values.append(term)
        words += [symbol, term.text]
    apply(0)
    return values[0]._replace(text=" ".join(words))
