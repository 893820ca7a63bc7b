"""Floating-point arithmetic that rounds to nearest and keeps subnormals.

Other roundings, `.ftz` and `.sat` are intrinsics: LLVM could only flush a whole function.
"""

from ptxtool.ir import Real
from ptxtool.passes.lower.emitter import PURE
from ptxtool.passes.lower.frame import Frame, Spelling
from ptxtool.passes.lower.native import lowers
from ptxtool.passes.lower.signatures import intrinsics_for
from ptxtool.passes.lower.values import FLOATS, Value, llvm_type
from ptxtool.passes.program import Step

_ALL = " ".join(FLOATS)


def _sources(frame: Frame, step: Step, spelling: Spelling) -> list[Value]:
    return [frame.read(each, llvm_type(spelling.types[0])) for each in step.operands[1:]]


@lowers("add sub mul", _ALL, "rn")
def _arithmetic(frame: Frame, step: Step, spelling: Spelling) -> bool:
    """PTX lets a multiply and an add be fused only if neither names its rounding."""
    if len(spelling.types) > 1:
        return False
    operation = f"f{spelling.opcode}" + ("" if spelling.words else " contract")
    frame.write(step.operands[0], frame.binary(operation, *_sources(frame, step, spelling)))
    return True


@lowers("add sub mul", "f32 f64", "rn rz rm rp ftz sat")
def _directed(frame: Frame, step: Step, spelling: Spelling) -> bool:
    """The intrinsics all name a rounding, and there is none that subtracts."""
    opcode = spelling.opcode.replace("sub", "add")
    words = spelling.words | ({"rn"} if spelling.words <= {"ftz", "sat"} else set())
    found = intrinsics_for(".".join([opcode, *sorted(words), spelling.types[0].name]))
    if len(spelling.types) > 1 or not found:
        return False
    a, b = _sources(frame, step, spelling)
    if spelling.opcode == "sub":
        b = frame.let(b.type, f"fneg {b}")
    frame.write(step.operands[0], frame.call(a.type, f"nvvm.{found[0].name}", [a, b], PURE))
    return True


@lowers("fma mad sqrt", _ALL, "rn")
def _rounded_once(frame: Frame, step: Step, spelling: Spelling) -> bool:
    if len(spelling.types) > 1 or not spelling.words:
        return False
    name = "sqrt" if spelling.opcode == "sqrt" else "fma"
    frame.write(step.operands[0], frame.apply(name, *_sources(frame, step, spelling)))
    return True


@lowers("div rcp", "f32 f64", "rn")
def _divide(frame: Frame, step: Step, spelling: Spelling) -> bool:
    if not spelling.words:
        return False
    *dividend, divisor = _sources(frame, step, spelling)
    first = dividend[0] if dividend else frame.read(Real.of(1.0), divisor.type)
    frame.write(step.operands[0], frame.binary("fdiv", first, divisor))
    return True


@lowers("min max", _ALL, "NaN")
def _extreme(frame: Frame, step: Step, spelling: Spelling) -> bool:
    name = f"{spelling.opcode}imum" + ("" if spelling.words else "num")
    result, *others = _sources(frame, step, spelling)
    for other in others:
        result = frame.apply(name, result, other)
    frame.write(step.operands[0], result)
    return True


@lowers("abs neg copysign", _ALL)
def _sign(frame: Frame, step: Step, spelling: Spelling) -> bool:
    values = _sources(frame, step, spelling)
    if spelling.opcode == "neg":
        result = frame.let(values[0].type, f"fneg {values[0]}")
    else:
        result = frame.apply("fabs" if spelling.opcode == "abs" else "copysign", *reversed(values))
    frame.write(step.operands[0], result)
    return True
