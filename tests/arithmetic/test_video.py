"""The video instructions against the ISA's pseudocode, in Python's integers."""

import functools
import operator

import pytest

from tests.arithmetic.harness import check, clamp, number, spellings, wrap

FUNCTIONS = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vabsdiff": lambda a, b: abs(a - b),
    "vavrg": lambda a, b: (a + b + 1) // 2 if a + b >= 0 else (a + b) // 2,
    "vmin": min,
    "vmax": max,
    "vset": lambda a, b: int(a < b),
    "vshl": lambda a, b: a << b % 32,
    "vshr": lambda a, b: a >> b % 32,
}
SIGNS = ".u32.u32.u32|.s32.s32.s32|.u32.s32.u32|.s32.u32.s32"


def part(bits, type, selector):
    width = {"b": 8, "h": 16}[selector[0]] if selector else 32
    return number(bits >> width * int(selector[1:] or 0), f"{type[0]}{width}")


def types_of(words):
    return ["u32", *words[1:3]] if words[0].startswith("vset") else words[1:4]


def scalar(words, selectors, a, b, c=0):
    d_type, a_type, b_type = types_of(words)
    value = FUNCTIONS[words[0]](part(a, a_type, selectors[1]), part(b, b_type, selectors[2]))
    width = {"b": 8, "h": 16}[selectors[0][0]] if selectors[0] else 32
    value = clamp(value, f"{d_type[0]}{width}") if "sat" in words else value
    if words[-1] in ("add", "min", "max"):
        return wrap(FUNCTIONS[f"v{words[-1]}"](value, number(c, d_type)), "u32")
    start = width * int(selectors[0][1:] or 0)
    return c - (part(c, "u32", selectors[0]) << start) + (value % 2**width << start)


def operands(selectors, *rest):
    named = [
        f"{name}.{each}" if each else name for name, each in zip("dab", selectors, strict=True)
    ]
    return ", ".join([*named, *rest])


@pytest.mark.parametrize(
    "pattern",
    [
        f"vadd|vsub|vabsdiff|vmin|vmax {SIGNS} |.sat",
        "vshl|vshr .u32.u32.u32|.s32.s32.u32 .wrap",
        "vset .u32|.s32 .u32|.s32 .lt",
    ],
)
def test_scalar(pattern):
    uses = [("", ("", "b1", "h1"), ()), ("", ("h1", "b3", "b0"), ("c",))]
    uses += [(secondary, ("", "h0", "b2"), ("c",)) for secondary in (".add", ".min", ".max")]
    for spelling in spellings(pattern):
        for secondary, selectors, rest in uses:
            reference = functools.partial(scalar, (spelling + secondary).split("."), selectors)
            check(f"{spelling}{secondary} {operands(selectors, *rest)};", reference, 32)


@pytest.mark.parametrize("signs", ["+++", "-++", "--+", "++-"])
def test_vmad(signs):
    def reference(words, a, b, c):
        signed = "s32" in words[2:4] or signs[0] != signs[1] or signs[2] == "-"
        type = "s32" if signed else "u32"
        product = part(a, words[2], "h1") * part(b, words[3], "b0")
        total = product * (1 if signs[0] == signs[1] else -1) + ("po" in words)
        total += number(c, type) * int(f"{signs[2]}1")
        total >>= 7 * ("shr7" in words) + 15 * ("shr15" in words)
        return wrap(clamp(total, type) if "sat" in words else total, type)

    a, b, c = (sign.strip("+") for sign in signs)
    for spelling in spellings(f"vmad {SIGNS} {'|.po' * (signs == '+++')} |.sat |.shr7|.shr15"):
        line = f"{spelling} d, {a}a.h1, {b}b.b0, {c}c;"
        check(line, functools.partial(reference, spelling.split(".")), 24)


@pytest.mark.parametrize(
    "selectors",
    [
        ("h10", "h10", "h32"),
        ("h1", "h03", "h21"),
        ("b3210", "b3210", "b7654"),
        ("b31", "b7036", "b1542"),
    ],
)
def test_simd(selectors):
    unit, count = selectors[0][0], len(selectors[1]) - 1

    def reference(words, a, b, c):
        d_type, a_type, b_type = types_of(words)
        both, width, result = b << 32 | a, 32 // count, c
        for lane in map(int, selectors[0][1:]):
            left = part(both, a_type, unit + selectors[1][count - lane])
            right = part(both, b_type, unit + selectors[2][count - lane])
            value = FUNCTIONS[words[0][:-1]](left, right)
            value = clamp(value, f"{d_type[0]}{width}") if "sat" in words else value
            replaced = value % 2**width - part(c, "u32", f"{unit}{lane}") << width * lane
            result += value if "add" in words else replaced
        return wrap(result, "u32")

    names = spellings(f"vadd|vsub|vavrg|vabsdiff|vmin|vmax {count} {SIGNS} |.sat|.add")
    for spelling in names + spellings(f"vset{count} .u32|.s32 .s32 .lt |.add"):
        reference_for = functools.partial(reference, spelling.split("."))
        check(f"{spelling} {operands(selectors, 'c')};", reference_for, 16)
