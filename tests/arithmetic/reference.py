"""Floating point by the book, in exact fractions. It shares nothing with the emulator."""

import math
from fractions import Fraction

FORMATS = {
    "f64": (11, 52),
    "f32": (8, 23),
    "tf32": (8, 10),
    "f16": (5, 10),
    "bf16": (8, 7),
    "e5m2": (5, 2),
    "e4m3": (4, 3),
    "e3m2": (3, 2),
    "e2m3": (2, 3),
    "e2m1": (2, 1),
}
_NO_INFINITY = {"e4m3": 448.0, "e3m2": 28.0, "e2m3": 7.5, "e2m1": 6.0}


def least_normal(name):
    return 2.0 ** (2 - 2 ** (FORMATS[name][0] - 1))


def largest(name):
    exponent, fraction = FORMATS[name]
    return _NO_INFINITY.get(name) or (2 - 2.0**-fraction) * 2.0 ** (2 ** (exponent - 1) - 1)


def value(bits, name):
    """What a code stands for, as a Python float."""
    if name == "ue8m0":
        return math.nan if bits == 255 else 2.0 ** (bits - 127)
    if name == "ue5m3":
        return (
            math.nan
            if bits == 255
            else (8 * (bits > 7) + bits % 8) * 2.0 ** (max(bits // 8, 1) - 18)
        )
    exponent, fraction = FORMATS[name]
    bits >>= 13 * (name == "tf32")
    sign = -1.0 if bits >> exponent + fraction & 1 else 1.0
    field, digits = bits >> fraction & (1 << exponent) - 1, bits & (1 << fraction) - 1
    if field == (1 << exponent) - 1 and name not in _NO_INFINITY:
        return math.copysign(math.nan if digits else math.inf, sign)
    size = math.ldexp(bool(field) + digits / 2**fraction, max(field, 1) + 1 - 2 ** (exponent - 1))
    return math.nan if size > largest(name) else sign * size


def values(bits, type):
    """The elements of a type such as `f16x2`, lowest first."""
    name, _, count = type.partition("x")
    width = {"e2m1": 4, "tf32": 32}.get(name) or (8 if name[0] in "eu" else int(name[-2:]))
    name = name.removesuffix("p4")
    return [value(bits >> i * width & (1 << width) - 1, name) for i in range(int(count or 1))]


def rounded(exact, name, mode="rn", finite=False):
    """The format's value for a `Fraction` that is not zero. A float is rounded as it stands."""
    if isinstance(exact, float) and (exact == 0 or math.isnan(exact)):
        return largest(name) if exact != exact and name in ("e3m2", "e2m3", "e2m1") else exact
    sign = 1 if exact > 0 else -1
    inward = mode == "rz" or mode == ("rm" if sign > 0 else "rp")
    if isinstance(exact, float) and math.isinf(exact):
        size, inward = exact * sign, False
    else:
        size = abs(Fraction(exact))
        power = Fraction(2) ** (size.numerator.bit_length() - size.denominator.bit_length())
        binade = max(power if power <= size else power / 2, Fraction(least_normal(name)))
        step = binade / 2 ** FORMATS[name][1]
        choose = {"rn": round, "rna": lambda steps: math.floor(steps + Fraction(1, 2))}
        size = choose.get(mode, math.floor if inward else math.ceil)(size / step) * step
    if size <= largest(name):
        return sign * float(size)
    if finite or inward:
        return sign * float(largest(name))
    return math.nan if name in _NO_INFINITY else sign * math.inf


def fused(a, b, c, mode):
    """`a * b + c`: a `Fraction`, or a float where it is zero, infinite or NaN."""
    product_sign = math.copysign(1, a) * math.copysign(1, b)
    if not all(map(math.isfinite, (a, b, c))):
        return (0.0 if math.isfinite(a) and math.isfinite(b) else a * b) + c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    negatives = (product_sign < 0, math.copysign(1, c) < 0)
    return -0.0 if (any if mode == "rm" else all)(negatives) else 0.0


def flushed(number, name):
    return math.copysign(0.0, number) if abs(number) < least_normal(name) else number


def rounded_and_flushed(exact, name, mode):
    """`.ftz` asks whether the result is subnormal when rounded with no least exponent."""
    result = rounded(exact, name, mode)
    tiny = abs(result) <= least_normal(name) and abs(
        rounded(4 * exact, name, mode)
    ) < 4 * least_normal(name)
    return math.copysign(0.0, result) if tiny else result


def finished(number, flags):
    """A rounded result after `.sat`, `.relu` and `.pzo`."""
    if "sat" in flags:
        return min(number, 1.0) if number > 0 else 0.0
    return 0.0 if ("relu" in flags and number <= 0) or ("pzo" in flags and number == 0) else number


def identical(type):
    """A test of whether bits hold these values. Zeros differ by sign; all NaNs are alike."""
    return lambda bits, wanted: [x.hex() for x in values(bits, type)] == [x.hex() for x in wanted]
