"""Integer, carry, logic and bit-field instructions against Python's own integers."""

import functools
import operator

import pytest

from tests.arithmetic.harness import check, clamp, number, spellings, wrap

TYPES = ".u16|.s16|.u32|.s32|.u64|.s64"
WORDS = ".u32|.s32|.u64|.s64"
ONES = 0xFFFF_FFFF


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def line(spelling, count, first="d"):
    return f"{spelling} {', '.join([first, *'abce'[:count]])};"


FUNCTIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "min": min,
    "max": max,
    "div": quotient,
    "rem": lambda a, b: a - quotient(a, b) * b if b else -1,
}


@pytest.mark.parametrize(
    "pattern",
    [
        f"add|sub|min|max|div|rem {TYPES}",
        "add|min|max .u16x2|.s16x2|.u8x4|.s8x4",
        "add.sat .s32|.s16x2|.u8x4|.s8x4",
        "sub.sat .s32|.u8x4|.s8x4",
        "min|max .relu .s32|.s16x2|.s8x4",
    ],
)
def test_two_operands(pattern):
    def reference(words, a, b):
        type, _, count = words[-1].partition("x")
        result = 0
        for at in range(0, int(count or 1) * int(type[1:]), int(type[1:])):
            value = FUNCTIONS[words[0]](number(a >> at, type), number(b >> at, type))
            value = clamp(value, type) if "sat" in words else value
            result |= wrap(max(value, 0) if "relu" in words else value, type) << at
        return result

    for spelling in spellings(pattern):
        check(line(spelling, 2), functools.partial(reference, spelling.split(".")), 512)


def test_sign_and_distance():
    for type in ("s16", "s32", "s64"):
        check(f"abs.{type} d, a;", lambda a, t=type: wrap(abs(number(a, t)), t))
        check(f"neg.{type} d, a;", lambda a, t=type: wrap(-a, t))
    for type in TYPES.replace(".", "").split("|"):
        check(
            f"sad.{type} d, a, b, c;",
            lambda a, b, c, t=type: wrap(c + abs(number(a, t) - number(b, t)), t),
        )


@pytest.mark.parametrize(
    "pattern",
    [
        f"mul|mad .lo|.hi {TYPES}",
        "mul|mad .wide .u16|.s16|.u32|.s32",
        "mul24|mad24 .lo|.hi .u32|.s32",
        "mad|mad24 .hi.sat.s32",
    ],
)
def test_products(pattern):
    def reference(words, a, b, c=0):
        opcode, part, *_, type = words
        width, short = int(type[1:]), opcode.endswith("24")
        factor = type[0] + "24" if short else type
        value = number(a, factor) * number(b, factor)
        value >>= (16 if short else width) * (part == "hi")
        if "sat" in words:
            return wrap(clamp(number(value, type) + number(c, type), type), type)
        return (value + c) % (1 << width * (2 if part == "wide" else 1))

    for spelling in spellings(pattern):
        count = 3 if spelling.startswith("mad") else 2
        check(line(spelling, count), functools.partial(reference, spelling.split(".")), 512)


def test_dot_products():
    def reference(words, a, b, c):
        width, skipped = (8, 0) if words[0] == "dp4a" else (16, 16 * (words[1] == "hi"))
        left, right = f"{words[-2][0]}{width}", f"{words[-1][0]}8"
        terms = (
            number(a >> width * i, left) * number(b >> skipped + 8 * i, right)
            for i in range(32 // width)
        )
        return (c + sum(terms)) & ONES

    for spelling in spellings("dp4a|dp2a.lo|dp2a.hi .u32|.s32 .u32|.s32"):
        check(line(spelling, 3), functools.partial(reference, spelling.split(".")))


def test_carry_less_products():
    def product(a, b):
        return functools.reduce(operator.xor, (a << i for i in range(64) if b >> i & 1), 0)

    check("clmad.lo.u64 d, a, b, c;", lambda a, b, c: wrap(product(a, b), "u64") ^ c)
    check("clmad.hi.u64 d, a, b, c;", lambda a, b, c: product(a, b) >> 64 ^ c)


def test_carry_chains():
    def reference(words, *sources):
        opcode, type = words[0], words[-1]
        width, chained = int(type[1:]), opcode.endswith("c")
        if opcode.startswith("sub"):
            borrow = not sources[-1] if chained else 0
            total = sources[0] - sources[1] - borrow
            flag = total >= 0
        else:
            a, b = sources[:2]
            if opcode.startswith("mad"):
                product = number(a, type) * number(b, type) >> width * (words[1] == "hi")
                a, b = wrap(product, type), sources[2]
            total = a + b + (sources[-1] if chained else 0)
            flag = total >> width == 1
        return (wrap(total, type), flag) if "cc" in words else wrap(total, type)

    names = spellings(f"add|sub|mad.lo|mad.hi .cc {WORDS}")
    for spelling in names + spellings(f"addc|subc|madc.lo|madc.hi |.cc {WORDS}"):
        count = 3 if spelling.startswith("mad") else 2
        check(line(spelling, count), functools.partial(reference, spelling.split(".")), 256)


@pytest.mark.parametrize("type", ["b16", "b32", "b64"])
def test_logic(type):
    for name, function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
        check(f"{name}.{type} d, a, b;", function)
        check(f"{name}.pred d, a, b;", function)
    check(f"not.{type} d, a;", lambda a: wrap(~a, type))
    check("not.pred d, a;", operator.not_)
    check(f"cnot.{type} d, a;", lambda a: int(a == 0))
    check(f"shl.{type} d, a, b;", lambda a, b: wrap(a << min(b, 64), type), 1024)
    for shifted in (type, f"u{type[1:]}", f"s{type[1:]}"):
        check(f"shr.{shifted} d, a, b;", lambda a, b, t=shifted: wrap(number(a, t) >> b, t), 1024)


def test_funnel_shifts():
    for mode, count in (("clamp", lambda c: min(c, 32)), ("wrap", lambda c: c % 32)):
        left, right = f"shf.l.{mode}.b32 d, a, b, c;", f"shf.r.{mode}.b32 d, a, b, c;"
        check(left, lambda a, b, c, n=count: (b << 32 | a) << n(c) >> 32 & ONES, 512)
        check(right, lambda a, b, c, n=count: (b << 32 | a) >> n(c) & ONES, 512)


def test_truth_tables():
    def looked_up(table, a, b, c):
        rows = ((a >> i & 1) * 4 + (b >> i & 1) * 2 + (c >> i & 1) for i in range(32))
        return sum((table >> row & 1) << i for i, row in enumerate(rows))

    def with_predicate(a, b, c, q):
        return (result := looked_up(0x80, a, b, c)), result != 0 and q

    for table in range(0, 256, 15):
        reference = functools.partial(looked_up, table)
        check(f"lop3.b32 d, a, b, c, {table};", reference, 16, constants=[(3, table)])
    check("lop3.and.b32 d|p, a, b, c, 0x80, q;", with_predicate, constants=[(3, 0x80)])


PERMUTES = {
    "": lambda c, i: c >> 4 * i & 7,
    ".f4e": lambda c, i: c % 4 + i,
    ".b4e": lambda c, i: (c % 4 - i) % 8,
    ".rc8": lambda c, i: c % 4,
    ".ecl": lambda c, i: max(c % 4, i),
    ".ecr": lambda c, i: min(c % 4, i),
    ".rc16": lambda c, i: c % 2 * 2 + i % 2,
}


@pytest.mark.parametrize("mode", PERMUTES)
def test_permutes(mode):
    def reference(a, b, c):
        picked = [(b << 32 | a).to_bytes(8, "little")[PERMUTES[mode](c, i)] for i in range(4)]
        spread = [
            255 * (x > 127) if not mode and c >> 4 * i & 8 else x for i, x in enumerate(picked)
        ]
        return int.from_bytes(spread, "little")

    check(f"prmt.b32{mode} d, a, b, c;", reference, 256)


@pytest.mark.parametrize("width", [32, 64])
def test_counting_and_finding(width):
    def find(type, amount, a):
        value = number(a, type)
        position = (~value if value < 0 else value).bit_length() - 1
        return ONES if position < 0 else width - 1 - position if amount else position

    check(f"popc.b{width} d, a;", int.bit_count)
    check(f"clz.b{width} d, a;", lambda a: width - a.bit_length())
    check(f"brev.b{width} d, a;", lambda a: int(f"{a:0{width}b}"[::-1], 2))
    for type in (f"u{width}", f"s{width}"):
        check(f"bfind.{type} d, a;", functools.partial(find, type, False))
        check(f"bfind.shiftamt.{type} d, a;", functools.partial(find, type, True))


@pytest.mark.parametrize("width", [32, 64])
def test_fields(width):
    def extract(signed, a, b, c):
        start, length = b & 255, c & 255
        fill = signed and length and a >> min(start + length, width) - 1 & 1
        bits = (
            a >> start + i & 1 if i < length and start + i < width else fill for i in range(width)
        )
        return sum(bit << i for i, bit in enumerate(bits))

    def insert(a, b, c, d):
        for i in range(min(d & 255, width - (c & 255))):
            b = b & ~(1 << (c & 255) + i) | (a >> i & 1) << (c & 255) + i
        return b

    check(f"bfe.u{width} d, a, b, c;", functools.partial(extract, False), 1024)
    check(f"bfe.s{width} d, a, b, c;", functools.partial(extract, True), 1024)
    check(f"bfi.b{width} d, a, b, c, e;", insert, 1024)


def test_masks_and_extensions():
    for mode, cut in (("clamp", lambda n: min(n, 32)), ("wrap", lambda n: n % 32)):
        check(f"bmsk.{mode}.b32 d, a, b;", lambda a, b, n=cut: (1 << n(b)) - 1 << n(a) & ONES, 1024)
        for sign in "us":
            check(
                f"szext.{mode}.{sign}32 d, a, b;",
                lambda a, b, n=cut, sign=sign: n(b) and number(a, f"{sign}{n(b)}") & ONES,
                1024,
            )


def test_nth_set_bit():
    def reference(mask, base, offset):
        if base > 31:
            return None
        count = number(offset, "s32")
        places = range(base, 32) if count > 0 else range(base, -1, -1) if count else [base]
        found = [place for place in places if mask >> place & 1]
        return found[max(abs(count), 1) - 1] if len(found) >= max(abs(count), 1) else ONES

    check("fns.b32 d, a, b, c;", reference, 4096, lambda got, wanted: wanted in (None, got))
