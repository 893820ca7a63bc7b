"""Operands that find mistakes: edge values first, then values that tie, cancel and overflow.

The numbers come from a hash, not from NumPy's generators, because recorded hardware results
depend on their never changing.
"""

import functools
import zlib

import numpy as np

from ptxtool.ir import Kind

FLOATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "f32": (8, 23),
    "tf32": (8, 23),
    "f64": (11, 52),
}
"""The exponent and fraction bits of the formats with too many codes to leave to chance."""

_POWERS = [-150, -149, -134, -133, -127, -126, -25, -24, -15, -14, -10, -9, -7, -6]
_POWERS += [7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64, 127, 128]
"""Exponents at which some format or integer type begins or ends."""


def noise(label, shape):
    """Reproducible 64-bit numbers: SplitMix64, seeded by the label."""
    x = np.arange(np.prod(shape), dtype=np.uint64) + (zlib.crc32(label.encode()) << 32)
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return (x ^ x >> 31).reshape(shape)


def below(label, limit, shape):
    """Reproducible numbers from 0 to `limit - 1`."""
    return (noise(label, shape) % limit).astype(np.int64)


def choose(label, choices, shape):
    """Reproducible picks from a list."""
    return np.asarray(choices)[below(label, len(choices), shape)]


def _float_edges(exponent, fraction):
    unit, one = 1 << fraction, (1 << exponent - 1) - 1 << fraction
    infinity = (1 << exponent) - 1 << fraction
    sizes = [0, 1, 3, unit // 2, unit - 1, unit, unit + 1, 2 * unit - 1]
    sizes += [one - unit, one - 2, one - 1, one, one + 1, one + unit // 2, one + unit + unit // 4]
    sizes += [infinity - unit, infinity - 1, infinity, infinity + 5, infinity + unit // 2]
    sizes += [infinity + unit - 9, infinity + unit - 1]
    return sizes + [size | 1 << exponent + fraction for size in sizes]


def _integer_edges(bits):
    near = {(1 << power) + step for power in (0, 3, 5, 6, 7, 8, 15, 16, 31, 32) for step in (-1, 0)}
    near |= {2, 33, (1 << bits - 1) - 1, 1 << bits - 1, (1 << bits - 1) + 1}
    return sorted({sign * value % (1 << bits) for value in near for sign in (1, -1)})


def _sparse(label, bits, lanes):
    """Random bits, most with a tail of zeros, give or take one."""
    tail = below(f"{label} tail", bits + 1, lanes).astype(np.uint64)
    tail *= below(f"{label} dense", 4, lanes) > 0
    value = noise(label, lanes) >> tail << tail
    return value + choose(f"{label} nudge", [0, 0, 1, -1], lanes).view(np.uint64) & (1 << bits) - 1


def _mixture(label, columns):
    """For each lane, one of the columns. The choice of `label` may be shared between operands."""
    stacked = np.stack([column.astype(np.uint64) for column in columns])
    return stacked[below(label, len(columns), stacked.shape[1]), np.arange(stacked.shape[1])]


def _floats(label, exponent, fraction, lanes):
    bias = (1 << exponent - 1) - 1
    powers = [
        below(f"{label} near", 4, lanes) - 2,
        below(f"{label} middle", 24, lanes) - 12,
        choose(f"{label} limit", _POWERS, lanes) - below(f"{label} under", 2, lanes),
        below(f"{label} any", 2 * bias + 1, lanes) - bias,
        below(f"{label} half", fraction, lanes) - (bias + fraction) // 2,
        below(f"{label} low", 3, lanes) * below(f"{label} lower", bias // 2 + 2, lanes) - bias,
    ]
    fields = _mixture("scale", [(power + bias).clip(0, 2 * bias) for power in powers])
    sign = noise(f"{label} sign", lanes) & 1
    return sign << exponent + fraction | fields << fraction | _sparse(label, fraction, lanes)


def _integers(label, bits, lanes):
    sparse = _sparse(label, bits, lanes) >> below(f"{label} cut", bits, lanes).astype(np.uint64)
    small = below(f"{label} small", 70, lanes)
    columns = [noise(f"{label} any", lanes), _sparse(label, bits, lanes), sparse, -sparse, small]
    return _mixture(f"{label} kind", columns) & (1 << bits) - 1


def _elements(name, bits, position, part, lanes):
    label = f"{name if name in FLOATS else bits} {position} {part}"
    if name in FLOATS:
        edges, values = _float_edges(*FLOATS[name]), _floats(label, *FLOATS[name], lanes)
    else:
        edges, values = _integer_edges(bits), _integers(label, bits, lanes)
    edges = np.array(edges, np.uint64)
    picked = choose(f"{label} edge", edges, lanes)
    values = np.where(below(f"{label} odd", 12, lanes) == 0, picked, values)
    paired = min(len(edges) ** 2, lanes // 2)
    values[:paired] = picked[:paired]
    if position < 2 and part == 0 and paired == len(edges) ** 2:
        values[:paired] = (np.tile if position == 0 else np.repeat)(edges, len(edges))
    return values


@functools.cache
def operand(type, position, lanes):
    """The raw bits of one source. Given the lanes, the first two meet in every pair of edges."""
    if type.kind is Kind.PREDICATE:
        values = below(f"pred {position}", 2, lanes) == 1
    else:
        name, bits = type.name.partition("x")[0], type.bits // type.lanes
        parts = [_elements(name, bits, position, i, lanes) << i * bits for i in range(type.lanes)]
        values = np.bitwise_or.reduce(parts).astype(f"u{type.size}")
    values.flags.writeable = False
    return values
