"""Operands for which the GPU, or the code that ptxas makes for it, departs from the ISA.

The emulator follows the ISA, so these are left out of the comparison. docs/hardware.md lists them.
"""

import numpy as np

_SCALAR_VIDEO = ("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset", "vmad")


def _part(source, operand):
    """What a selector picks, unsigned, and its width."""
    selector = getattr(operand, "operand", operand).selector
    bits = {"b": 8, "h": 16}[selector[0]] if selector else 32
    return source.astype(np.int64) >> bits * int(selector[1] if selector else 0) & 2**bits - 1, bits


def _video(opcode, match, operands, sources):
    """These are sequences of 32-bit instructions, which lose the sign or the 33rd bit."""
    signed_word = match.types[0].name == "s32" and not operands[0].selector
    saturates_rightly = signed_word and opcode not in ("vshl", "vmad")
    widens = match.first("min", "max", "shr7", "shr15")
    if not widens and ("sat" not in match.flags or saturates_rightly):
        return True
    (a, a_bits), (b, b_bits) = map(_part, sources[:2], operands[1:3])
    modest = (a < 1 << min(a_bits - 1, 15)) & (b < 1 << min(b_bits - 1, 15))
    modest &= {"vsub": a >= b, "vshl": b < 16}.get(opcode, True)
    if opcode in ("vshl", "vshr") and operands[0].selector:
        modest &= (a < 16) & (b < 4)
    return modest & (sources[2] < 1 << 30) if len(sources) > 2 else modest


def comparable(match, operands, sources):
    """For each thread, or for all, whether the ISA and the GPU agree on the result."""
    opcode = match.spelling.partition(".")[0]
    if opcode in _SCALAR_VIDEO:
        return _video(opcode, match, operands, sources)
    if opcode in ("bfe", "bfi") and match.types[0].bits == 64:
        return (sources[-2] < 256) & (sources[-1] < 256)
    if opcode == "fns":
        return (sources[1] < 32) & (sources[2] != 1 << 31)
    if opcode == "cvt" and "rna" in match.flags:
        return ~np.isnan(sources[0].view(np.float32))
    if match.spelling.endswith(".f16.f32") and "ftz" in match.flags and match.first("rm", "rp"):
        return sources[0] & 0x7F80_0000 != 0
    return True
