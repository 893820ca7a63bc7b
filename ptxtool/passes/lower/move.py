"""Copies, and conversions between generic addresses and those of a state space."""

from ptxtool.ir import Address, Integer, Name, Offset, Real, Sink
from ptxtool.passes.lower.function_emitter import FunctionEmitter
from ptxtool.passes.lower.native import lowers
from ptxtool.passes.lower.values import SPACES, is_pointer, width
from ptxtool.passes.program import BoundInstruction


@lowers("mov", None, "v2 v4", portable=True)
def _move(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    """A copy, or the packing or unpacking of a vector."""
    results, sources = map(emitter.scalars, inst.operands)
    kind = emitter.dialect.register_type(inst.match.types[0])
    if any(isinstance(each, Sink) for each in sources):
        return False
    if len(results) == len(sources):
        for result, source in zip(results, sources, strict=True):
            typed = isinstance(source, Integer | Real | Offset) or not emitter.register(source)
            value = emitter.pointer_in(source) or (
                emitter.read(source, kind) if typed else emitter.value(source)
            )
            emitter.write(result, value)
        return True
    count = max(len(results), len(sources))
    part = f"i{width(kind) // count}"
    if len(results) == 1:
        packed = emitter.pack([emitter.read(each, part) for each in sources])
        emitter.write(results[0], emitter.convert(packed, kind))
    else:
        whole = emitter.read(sources[0], f"<{count} x {part}>")
        for index, result in enumerate(results):
            emitter.write(result, emitter.element(whole, index, part))
    return True


@lowers("cvta", "u64", f"to {' '.join(SPACES)}", portable=True)
def _convert_address(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    d, a = inst.operands
    (space,) = inst.match.flags & SPACES.keys()
    generic, own = emitter.dialect.generic, emitter.dialect.pointer(SPACES[space])
    source, to = (generic, own) if "to" in inst.match.flags else (own, generic)
    if emitter.dialect.portable and space.startswith(("param", "shared::cluster")):
        return False
    if space.startswith("param") and not emitter.kernel:
        return False  # LLVM would go on to a bare `ld.param`, which there reads the stack.
    if isinstance(a, Name | Offset) and not emitter.variable(a):
        a = Address(a.base, a.offset) if isinstance(a, Offset) else Address(a)
    result = emitter.cast("addrspacecast", emitter.address(a, source), to)
    register = emitter.register(d)
    declared = register and is_pointer(register.type) and not space.startswith("param")
    if to == generic and not declared:
        # LLVM takes the spaces to be disjoint, though parameters lie in the global window. It also
        # compares in the address's own space, converting the other side even if that is null.
        result = emitter.hidden_pointer(result)
    emitter.write(d, result)
    return True
