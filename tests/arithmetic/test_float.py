"""Floating-point arithmetic and comparisons against exact fractions."""

import decimal
import functools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from tests.arithmetic.harness import check, compiled, number, run, spellings
from tests.arithmetic.reference import (
    finished,
    flushed,
    fused,
    identical,
    least_normal,
    rounded,
    rounded_and_flushed,
    value,
    values,
)

ROUNDINGS = ".rn|.rz|.rm|.rp"


def quotient(a, b):
    if math.isfinite(a) and math.isfinite(b) and a and b:
        return Fraction(a) / Fraction(b)
    return a * math.copysign(math.inf, b) if b == 0 else a / b


def root(a):
    """Near enough to the root to round as it does: 1200 bits, and a half if there are more."""
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    square = int(Fraction(a) * 4**1200)
    whole = math.isqrt(square)
    return Fraction(2 * whole + (whole * whole < square), 2**1201)


EXACT = {
    "add": lambda mode, a, b: fused(a, 1.0, b, mode),
    "sub": lambda mode, a, b: fused(a, 1.0, -b, mode),
    "mul": lambda mode, a, b: fused(a, b, -0.0, "rn"),
    "fma": lambda mode, a, b, c: fused(a, b, c, mode),
    "mad": lambda mode, a, b, c: fused(a, b, c, mode),
    "div": lambda mode, a, b: quotient(a, b),
    "rcp": lambda mode, a: quotient(1.0, a),
    "sqrt": lambda mode, a: root(a),
    "neg": lambda mode, a: -a,
    "abs": lambda mode, a: abs(a),
}


def check_elements(spelling, count, function, lanes):
    """Check an instruction against a function from its flags and values to a value."""
    words = spelling.split(".")
    line = f"{spelling} d, {', '.join('abc'[:count])};"
    types = [type.name for type in compiled(line)[1]]
    result = next(word for word in words if word[0] in "feb" and word[-1].isdigit())

    def reference(*sources):
        columns = [values(bits, type) for bits, type in zip(sources, types, strict=True)]
        if "ftz" in words:
            columns = [
                [flushed(x, type.partition("x")[0]) for x in column]
                for column, type in zip(columns, types, strict=True)
            ]
        name = result.partition("x")[0]
        return [function(words, name, *row) for row in zip(*columns, strict=True)]

    check(line, reference, lanes, identical(result))


def rounded_once(words, name, *operands):
    mode = next((word for word in words if word in ("rz", "rm", "rp")), "rn")
    exact = EXACT[words[0]](mode, *operands)
    if "ftz" in words:
        return finished(rounded_and_flushed(exact, name, mode), words)
    return finished(rounded(exact, name, mode, "satfinite" in words), words)


@pytest.mark.parametrize(
    ("pattern", "count", "lanes"),
    [
        (f"add|sub|mul {ROUNDINGS} |.ftz |.sat .f32", 2, 128),
        (f"add|sub|mul|div {ROUNDINGS} .f64", 2, 384),
        (f"fma {ROUNDINGS} |.ftz |.sat .f32", 3, 192),
        (f"fma {ROUNDINGS} .f64", 3, 768),
        ("mad.rn.f32|mad.rz.f64", 3, 64),
        (f"div {ROUNDINGS} |.ftz .f32", 2, 192),
        (f"rcp|sqrt {ROUNDINGS} .f32|.ftz.f32|.f64", 1, 128),
        ("add|sub|mul .rn.f16|.ftz.f16x2|.sat.f16|.bf16|.rn.bf16x2|.rm.ftz.f32x2", 2, 128),
        ("fma.rn .f16|.ftz.f16x2|.sat.f16|.relu.f16x2|.bf16|.relu.bf16x2|.f32x2", 3, 256),
        ("neg|abs .f16|.ftz.f16x2|.bf16|.bf16x2|.f32|.ftz.f32|.f64", 1, 64),
        (f"add|sub {ROUNDINGS} .f32.f16|.sat.f32.bf16", 2, 48),
        (f"fma {ROUNDINGS} .f32.f16|.sat.f32.bf16", 3, 48),
        ("add .rm.f32x2.bf16x2.f32x2|.rz.bf16x2.f32x2.f32x2", 2, 48),
        ("add|sub .rn.satfinite .e4m3x4|.e5m2x4 .e4m3x4|.e2m1x4|.e3m2x4", 2, 16),
        ("mul.rn.satfinite .e4m3x4|.e5m2x4 .e2m1p4x4.e4m3x4|.e2m3x4.ue8m0x4", 2, 32),
        ("fma.rn.satfinite .e4m3x4|.e5m2x4 .e5m2x4.e2m1x4", 3, 32),
    ],
)
def test_results_are_rounded_once(pattern, count, lanes):
    for spelling in spellings(pattern):
        check_elements(spelling, count, rounded_once, lanes)


@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        (1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80),
        (1 + 2.0**-23, 2.0**-24 - 2.0**-47, 1 + 2.0**-23),
        (2.0**-75 + 2.0**-98, 2.0**-75 - 2.0**-98, 2.0**-127 + 2.0**-149),
    ],
)
def test_fma_where_rounding_through_double_precision_is_wrong(a, b, c):
    operation, _ = compiled("fma.rn.f32 d, a, b, c;")
    [[bits]] = run(operation, [np.array([x], np.float32).view(np.uint32) for x in (a, b, c)])
    assert value(bits, "f32") == rounded(fused(a, b, c, "rn"), "f32") != np.float32(a * b + c)


@pytest.mark.parametrize(("a", "b"), [(0x3F7F_FFFF, 0x0080_0000), (0x3F7F_FFFE, 0x0080_0001)])
def test_flushing_just_under_the_least_normal_value(a, b):
    operation, _ = compiled("mul.rn.ftz.f32 d, a, b;")
    [[bits]] = run(operation, [np.array([x], np.uint32) for x in (a, b)])
    exact = fused(value(a, "f32"), value(b, "f32"), 0.0, "rn")
    assert value(bits, "f32") == rounded_and_flushed(exact, "f32", "rn")


def test_min_and_max():
    def reference(words, name, *operands):
        sign = math.copysign(1, operands[0]) * math.copysign(1, operands[1])
        numbers = [abs(x) if "abs" in words else x for x in operands if not math.isnan(x)]
        if not numbers or ("NaN" in words and len(numbers) < len(operands)):
            return math.nan
        result = (min if words[0] == "min" else max)(
            numbers, key=lambda x: (x, math.copysign(1, x))
        )
        return math.copysign(result, sign) if "xorsign" in words else result

    pairs = [
        *spellings("min|max |.NaN .f32|.ftz.f32|.f16|.ftz.f16x2|.bf16x2"),
        "min.f64",
        "max.f64",
    ]
    for spelling in pairs + spellings("min|max |.NaN .xorsign.abs .f32|.bf16"):
        check_elements(spelling, 2, reference, 256)
    for spelling in spellings("min|max |.NaN |.abs .f32"):
        check_elements(spelling, 3, reference, 128)


def power_of_two(x):
    return float(decimal.Decimal(2) ** decimal.Decimal(x))


APPROXIMATE = {
    "sin": (math.sin, -math.pi, math.pi),
    "cos": (math.cos, -math.pi, math.pi),
    "lg2": (math.log2, 1e-30, 1e30),
    "ex2": (power_of_two, -100, 100),
    "tanh": (math.tanh, -math.inf, math.inf),
    "rsqrt": (lambda x: x**-0.5, 1e-30, 1e30),
    "sqrt": (math.sqrt, 1e-30, 1e30),
    "rcp": (lambda x: 1 / x, 1e-30, 1e30),
}


@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximations_are_within_one_place(name):
    function, low, high = APPROXIMATE[name]

    def reference(a):
        return function(value(a, "f32")) if low <= value(a, "f32") <= high else None

    def near(bits, true):
        return true is None or math.isclose(
            value(bits, "f32"), true, rel_tol=2**-23, abs_tol=2**-149
        )

    check(f"{name}.approx.f32 d, a;", reference, 512, near)


RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def holds(relation, a, b):
    unordered = a != a or b != b
    if relation in ("num", "nan"):
        return unordered == (relation == "nan")
    plain = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(relation, relation[:2])
    return relation.endswith("u") if unordered else RELATIONS[plain](a, b)


def read(bits, words):
    type = words[-1]
    if type[0] in "us":
        return [number(bits, type)]
    name = type.partition("x")[0]
    return [flushed(x, name) if "ftz" in words else x for x in values(bits, type)]


ORDERED = "." + "|.".join(RELATIONS)
ANY = f"{ORDERED}|.equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan"


@pytest.mark.parametrize(
    "pattern",
    [
        f"setp {ORDERED} .xor .s16|.s32|.s64|.u32",
        "setp .lo|.ls|.hi|.hs .or .u16|.u64",
        f"setp {ANY} .and .f32|.ftz.f32|.f64|.ftz.f16x2|.bf16x2",
    ],
)
def test_setp(pattern):
    def reference(words, a, b, c):
        tests = [
            holds(words[1], *pair) for pair in zip(read(a, words), read(b, words), strict=True)
        ]
        combine = getattr(operator, {"and": "and_", "or": "or_", "xor": "xor"}[words[2]])
        return tuple(combine(test, c) for test in [*tests, not tests[0]][:2])

    for spelling in spellings(pattern):
        check(f"{spelling} p|q, a, b, c;", functools.partial(reference, spelling.split(".")), 96)


@pytest.mark.parametrize(
    ("types", "true"),
    [
        ("u32.s64", 0xFFFF_FFFF),
        ("f32.f64", 0x3F80_0000),
        ("f16.f32", 0x3C00),
        ("s16.f16", 0xFFFF),
        ("bf16x2.bf16x2", 0x3F80),
        ("u32.f16x2", 0xFFFF),
    ],
)
def test_set(types, true):
    def reference(a, b):
        pairs = zip(read(a, types.split(".")), read(b, types.split(".")), strict=True)
        return sum(true * (x < y) << 16 * i for i, (x, y) in enumerate(pairs))

    check(f"set.lt.{types} d, a, b;", reference)


@pytest.mark.parametrize("type", ["u8", "s8", "u16", "s16"])
def test_set_on_packed_integers(type):
    width = int(type[1:])

    def reference(a, b):
        places = range(0, 32, width)
        less = [at for at in places if number(a >> at, type) < number(b >> at, type)]
        return sum(2**width - 1 << at for at in less)

    check(f"set.lt.{type}x{32 // width} d, a, b;", reference)


def test_selection():
    check("selp.b64 d, a, b, c;", lambda a, b, c: a if c else b)
    for words in (["s32"], ["f32"], ["ftz", "f32"]):
        line = f"slct{'.ftz' * ('ftz' in words)}.b16.{words[-1]} d, a, b, c;"
        check(line, lambda a, b, c, words=words: a if read(c, words)[0] >= 0 else b, 256)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_classes_and_signs(type):
    classes = {
        "finite": math.isfinite,
        "infinite": math.isinf,
        "number": lambda x: not math.isnan(x),
        "notanumber": math.isnan,
        "normal": lambda x: x == 0 or least_normal(type) <= abs(x) < math.inf,
        "subnormal": lambda x: 0 < abs(x) < least_normal(type),
    }
    for name, test in classes.items():
        check(f"testp.{name}.{type} p, a;", lambda a, test=test: test(value(a, type)))
    sign = 1 << int(type[1:]) - 1
    check(f"copysign.{type} d, a, b;", lambda a, b: b % sign + (sign if a >= sign else 0))
