"""Floating-point arithmetic that rounds to nearest and keeps subnormals.

Other roundings, `.ftz` and `.sat` are intrinsics: LLVM could only flush a whole function.
"""

from ptxtool.ir import Real
from ptxtool.passes.lower.function_emitter import FunctionEmitter
from ptxtool.passes.lower.native import lowers
from ptxtool.passes.lower.signatures import intrinsics_for
from ptxtool.passes.lower.values import FLOATS, LlvmValue, llvm_type
from ptxtool.passes.program import BoundInstruction

_ALL = " ".join(FLOATS)


def _sources(emitter: FunctionEmitter, inst: BoundInstruction) -> list[LlvmValue]:
    return [emitter.read(each, llvm_type(inst.match.types[0])) for each in inst.operands[1:]]


@lowers("add sub mul", _ALL, "rn", portable="f32 f64")
def _arithmetic(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    """PTX lets a multiply and an add be fused only if neither names its rounding.

    Each such pair is one `fmuladd`. A `contract` flag would not do: LLVM moves it to neighbouring
    operations as it simplifies them. libNVVM fuses any pair, so in the portable dialect only
    those that may be fused are LLVM's own.
    """
    fusable, portable = "rn" not in inst.match.flags, emitter.dialect.portable
    if len(inst.match.types) > 1 or (portable and not fusable):
        return False
    a, b = _sources(emitter, inst)
    if fusable and inst.match.opcode != "mul" and (a in emitter.products or b in emitter.products):
        result = _fused(emitter, a, b, subtracts=inst.match.opcode == "sub")
    else:
        result = emitter.binary(f"f{inst.match.opcode}", a, b)
    if fusable and inst.match.opcode == "mul" and not portable:
        emitter.products[result] = a, b
    emitter.write(inst.operands[0], result)
    return True


def _fused(emitter: FunctionEmitter, a: LlvmValue, b: LlvmValue, subtracts: bool) -> LlvmValue:
    """The sum or difference of two values, one of which is a product."""
    if a in emitter.products:
        x, y = emitter.products[a]
        return emitter.apply("fmuladd", x, y, _negated(emitter, b) if subtracts else b)
    x, y = emitter.products[b]
    return emitter.apply("fmuladd", _negated(emitter, x) if subtracts else x, y, a)


def _negated(emitter: FunctionEmitter, value: LlvmValue) -> LlvmValue:
    return emitter.let(value.type, f"fneg {value}")


@lowers("add sub mul", "f32 f64", "rn rz rm rp ftz sat")
def _directed(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    """The intrinsics all name a rounding, and there is none that subtracts."""
    opcode = inst.match.opcode.replace("sub", "add")
    rounding = inst.match.first("rz", "rm", "rp") or "rn"
    found = intrinsics_for(".".join([opcode, *sorted({rounding, *inst.match.flags})]))
    if len(inst.match.types) > 1 or not found:
        return False
    a, b = _sources(emitter, inst)
    if inst.match.opcode == "sub":
        b = _negated(emitter, b)
    emitter.write(inst.operands[0], emitter.call(a.type, f"nvvm.{found[0].name}", [a, b]))
    return True


@lowers("fma mad sqrt", _ALL, "rn")
def _rounded_once(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    if len(inst.match.types) > 1 or "rn" not in inst.match.flags:
        return False
    name = "sqrt" if inst.match.opcode == "sqrt" else "fma"
    emitter.write(inst.operands[0], emitter.apply(name, *_sources(emitter, inst)))
    return True


@lowers("div rcp", "f32 f64", "rn")
def _divide(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    if "rn" not in inst.match.flags:
        return False
    *dividend, divisor = _sources(emitter, inst)
    first = dividend[0] if dividend else emitter.read(Real.of(1.0), divisor.type)
    emitter.write(inst.operands[0], emitter.binary("fdiv", first, divisor))
    return True


@lowers("min max", _ALL, "NaN")
def _extreme(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    name = f"{inst.match.opcode}imum" + ("" if "NaN" in inst.match.flags else "num")
    result, *others = _sources(emitter, inst)
    for other in others:
        result = emitter.apply(name, result, other)
    emitter.write(inst.operands[0], result)
    return True


@lowers("abs neg copysign", _ALL)
def _sign(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    values = _sources(emitter, inst)
    if inst.match.opcode == "neg":
        result = _negated(emitter, values[0])
    elif inst.match.opcode == "abs":
        result = emitter.apply("fabs", values[0])
    else:  # Knowing the sign, LLVM would write `abs` or `neg`, which change a NaN.
        result = emitter.apply("copysign", values[1], emitter.hidden(values[0]))
    emitter.write(inst.operands[0], result)
    return True
