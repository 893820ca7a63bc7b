"""Strings with run-time values in them, `print`, and what a failed `assert` says.

Both go through the functions that CUDA's driver supplies, so they work on a GPU as they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ptxtool.dsl import memory, pairs, rules
from ptxtool.dsl.code import Code
from ptxtool.dsl.constants import evaluate, limited
from ptxtool.dsl.conversions import constant, convert, select
from ptxtool.dsl.language import Scalar
from ptxtool.dsl.promotion import is_arithmetic, is_bits, is_real, may_reach_top_bit
from ptxtool.dsl.sequences import items_of
from ptxtool.dsl.values import (
    F64,
    PRED,
    S32,
    S64,
    U32,
    U64,
    Field,
    ListValue,
    Named,
    Text,
    TypedValue,
    View,
    describe,
    expectation,
)
from ptxtool.ir import TYPES, Integer, Kind, Space

_SPEC = re.compile(r"([<>]?)([-+ ]?)(#?0?)(\d{0,3})((?:\.\d{1,3})?)([dxXoeEfFgG]?)")
_DIGITS = {16: 5, 32: 9, 64: 17}
"""Enough to tell each float of a width from the next."""
_MOST_ARGUMENTS = 32
"""CUDA's limit for one `printf`."""
_MOST_ELEMENTS = 256


def joined(code: Code, parts: Iterable[object], separator: str = "") -> str | Text:
    """Strings one after another."""
    pieces: list[str | Field] = []
    for number, part in enumerate(parts):
        if not isinstance(part, str | Text):
            raise code.refuse(rules.KERNEL_TYPE, f"this needs a string, not {describe(part)}")
        pieces += [separator] * bool(number) + ([part] if isinstance(part, str) else [*part.pieces])
        code.spend(1 + (len(separator) + len(part if isinstance(part, str) else part.pieces)) // 16)
    plain = [each for each in pieces if isinstance(each, str)]
    return str(limited(code, "".join(plain))) if len(plain) == len(pieces) else Text((*pieces,))


def _field(code: Code, value: TypedValue, spec: str) -> Field:
    found = _SPEC.fullmatch(spec)
    if not found or (found[6] in tuple("dxXo") and (is_real(value) or found[5])):
        message = f"{describe(value)} cannot be shown with the format `{spec}` at run time"
        advice = "there are a sign, a width and a precision, with `d`, `x`, `o`, `e`, `f` or `g`"
        raise code.refuse(rules.UNSUPPORTED_PYTHON, message, advice)
    side, sign, flags, width, precision, letter = found.groups()
    if value.type == PRED and not spec:
        return Field("%s", value)
    start = f"%{'-' * (side == '<')}{sign.strip('-')}{flags}{width}"
    if is_real(value) or precision or letter in tuple("eEfFgG"):
        if not letter and not precision:
            precision = f".{_DIGITS[64 if value.weak else value.type.bits]}"
        return Field(f"{start}{precision}{letter or 'g'}", convert(code, value, F64))
    if is_bits(value) and not spec:
        start, letter = f"%#0{value.type.size * 2 + 2}", "x"
    if letter in tuple("xXo") and not value.weak and value.type != PRED:
        value = convert(code, value, TYPES[f"u{value.type.bits}"])
    signed = letter in ("", "d") and (value.type.kind is Kind.SIGNED or value.type.bits < 64)
    signed = signed and not may_reach_top_bit(value)
    letter = letter.strip("d") or ("d" if signed else "u")
    return Field(start + letter, convert(code, value, S64 if signed else U64))


def shown(code: Code, value: object, spec: str = "", quoted: bool = False) -> str | Text:
    """A value as `format` shows it, or if `quoted` as `repr` does."""
    if isinstance(value, int | float | str | Scalar | None):
        if re.search(r"\d{4}", spec):
            raise code.refuse(rules.UNSUPPORTED_PYTHON, "a kernel cannot use this format")
        return str(evaluate(code, "this format", format, repr(value) if quoted else value, spec))
    if isinstance(value, TypedValue) and is_arithmetic(value.type):
        return Text((_field(code, value, spec),))
    if isinstance(value, Text) and not spec and not quoted:
        return value
    if isinstance(value, View) and value.shape is None:
        return shown(code, memory.start_of(code, value), spec or "#x")
    if isinstance(value, tuple | View) or (isinstance(value, TypedValue) and pairs.is_pair(value)):
        items = items_of(code, value)
        if isinstance(value, View) and len(items) > _MOST_ELEMENTS:
            message = f"an array is shown only if no side is over {_MOST_ELEMENTS}"
            raise code.refuse(rules.TOO_LARGE, message, "show a slice of it")
        parts = [shown(code, each, spec, quoted=not spec) for each in items]
        ends = ("[", "]") if isinstance(value, ListValue | View) else ("(", ",)"[len(items) != 1 :])
        if isinstance(value, Named):
            named = zip(value.record.fields, parts, strict=True)
            parts, ends = [joined(code, x, "=") for x in named], (f"{value.record.name}(", ")")
        return joined(code, (ends[0], joined(code, parts, ", "), ends[1]))
    raise code.refuse(rules.KERNEL_TYPE, f"{describe(value)} cannot be shown")


def _string(code: Code, text: str) -> TypedValue:
    """The generic address of a C string."""
    data = text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
    base = code.constants(TYPES["b8"], tuple(map(Integer, data)))
    return _generic(code, View(TYPES["b8"], Space.GLOBAL, base))


def _generic(code: Code, view: View) -> TypedValue:
    return replace(memory.in_space(code, view, Space.GENERIC, "print").base, type=TYPES["b64"])


def _calls(pieces: Iterable[str | Field]) -> Iterator[tuple[str, list[TypedValue]]]:
    """The format and the arguments of each `printf`."""
    template, values = "", list[TypedValue]()
    for piece in pieces:
        if isinstance(piece, str):
            template += piece.replace("%", "%%")
            continue
        if len(values) == _MOST_ARGUMENTS:
            yield template, values
            template, values = "", []
        template += re.sub("[duxXo]$", r"ll\g<0>", piece.conversion)
        values.append(piece.value)
    yield template, values


def write(code: Code, text: str | Text) -> None:
    """Print a string as it is."""
    for template, values in _calls([text] if isinstance(text, str) else text.pieces):
        arguments = constant(code, 0, TYPES["b64"])
        if values:
            buffer = memory.declare(code, Space.LOCAL, Scalar(U64), len(values), U64.size)
            for position, value in enumerate(values):
                if value.type == PRED:
                    value = select(code, value, _string(code, "True"), _string(code, "False"))
                place = replace(buffer, element=value.type, offset=U64.size * position)
                memory.store(code, place, value)
            arguments = _generic(code, buffer)
        code.call("vprintf", TYPES["b32"], _string(code, template), arguments)


def fail(code: Code, test: str, why: str | Text, function: str) -> None:
    """Stop the kernel. The driver shows only a constant string, so any other is printed first."""
    said = joined(code, filter(None, [f"fails `assert {test}`", why]), ": ")
    pieces = said.pieces if isinstance(said, Text) else (said,)
    message = "".join(x.replace("%", "%%") if isinstance(x, str) else x.conversion for x in pieces)
    values = [each.value for each in pieces if isinstance(each, Field)]
    stop = code.emit("mov.u32", code.register(U32).operand, Integer(0))
    stop.expectations = (expectation("never", message, *values),)
    if isinstance(why, Text):
        write(code, joined(code, [why, "\n"]))
    place = code.span.in_file()
    text = f"{test}: {why}" if isinstance(why, str) and why else test
    file = re.sub(r".*[/\\]", "", place.source.name)
    line, size = constant(code, place.line, S32), constant(code, 1, U64)
    arguments = _string(code, text), _string(code, file), line, _string(code, function), size
    code.call("__assertfail", None, *(replace(x, type=TYPES[f"b{x.type.bits}"]) for x in arguments))
    code.emit("trap")
