"""Loads and stores.

`ld.global.nc` is left to asm. LLVM writes it only for `!invariant.load`, which promises that the
memory never changes, and so lets it drop other accesses to the same address.
"""

from typing import TypeVar

from ptxtool.ir import Address, Kind, Operand, Sink, Space
from ptxtool.isa import Match
from ptxtool.passes.lower.function_emitter import FunctionEmitter
from ptxtool.passes.lower.native import lowers
from ptxtool.passes.lower.values import ADDRESS_SPACES, SPACES, LlvmValue, address_space, constant
from ptxtool.passes.program import BoundInstruction

ORDERS = {
    "relaxed": "monotonic",
    "acquire": "acquire",
    "release": "release",
    "acq_rel": "acq_rel",
    "sc": "seq_cst",
}
SCOPES = {
    "cta": 'syncscope("block") ',
    "cluster": 'syncscope("cluster") ',
    "gpu": 'syncscope("device") ',
    "sys": "",
}
_ACCESS = " ".join([*SPACES, *ORDERS, *SCOPES, "weak volatile v2 v4 v8"])
_LOCAL, _PARAM = ADDRESS_SPACES[Space.LOCAL], ADDRESS_SPACES[Space.PARAM]
_Entry = TypeVar("_Entry")


def chosen(table: dict[str, _Entry], match: Match, default: _Entry) -> _Entry:
    """The table's entry for whichever of its modifiers an instruction has."""
    word = match.first(*table)
    return table[word] if word else default


def accessed(emitter: FunctionEmitter, address: Operand, match: Match) -> LlvmValue:
    """The pointer to an address, in the state space that the instruction names."""
    space = chosen(SPACES, match, 0)
    parameter = emitter.variable(address) if space == _PARAM else None
    if parameter and not emitter.is_read_in_place(parameter):
        return emitter.displaced(emitter.storage(parameter), address)
    space = _LOCAL if space == _PARAM and not emitter.kernel else space
    return emitter.address(address, emitter.dialect.pointer(space))


def _reads_kernels_parameter(emitter: FunctionEmitter, address: Operand, match: Match) -> bool:
    """Whether a device function does so. LLVM drops the `::entry`, and the stack is read."""
    return "param::entry" in match.flags and not emitter.kernel and not emitter.variable(address)


def _element_type(emitter: FunctionEmitter, match: Match) -> str:
    return emitter.in_memory(emitter.dialect.register_type(match.types[0]))


def _marks(
    emitter: FunctionEmitter, match: Match, address: Operand, count: int
) -> tuple[str, str] | None:
    """What stands before and after the operands of a load or store, if LLVM can do it whole."""
    bits, order = match.types[0].bits, chosen(ORDERS, match, "")
    align = f", align {bits * count // 8}"
    if isinstance(address, Address) and address.suffix:
        return None
    if emitter.dialect.portable and (order or "shared::cluster" in match.flags):
        return None
    if bits == 8 and count > 2 and chosen(SPACES, match, 0) not in (_LOCAL, _PARAM):
        return None  # LLVM would move a word, and take it apart with more than ptxas needs.
    if order:
        ordering = f" {chosen(SCOPES, match, '')}{order}{align}"
        return ("atomic ", ordering) if count == 1 and bits <= 64 else None
    if "volatile" in match.flags:
        whole = bits <= 64 and bits * count <= 128 and "local" not in match.flags
        return ("volatile ", align) if whole else None
    return "", align


@lowers("ld", None, _ACCESS, portable=True)
def _load(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    results, address = emitter.scalars(inst.operands[0]), inst.operands[1]
    kind = _element_type(emitter, inst.match)
    extend_sign = inst.match.types[0].kind is Kind.SIGNED
    if argument := emitter.loaded_argument(inst):
        emitter.write(results[0], argument, extend_sign)
        return True
    marks = _marks(emitter, inst.match, address, len(results))
    if not marks or _reads_kernels_parameter(emitter, address, inst.match):
        return False
    whole = f"<{len(results)} x {kind}>" if len(results) > 1 else kind
    pointer = accessed(emitter, address, inst.match)
    emitter.speculatable = False
    loaded = emitter.load(whole, pointer, marks[1], marks[0])
    parameter = chosen(SPACES, inst.match, 0) == _PARAM and emitter.variable(address)
    if address_space(pointer.type) in (0, _LOCAL) and not (parameter and emitter.dialect.portable):
        loaded = emitter.freeze(loaded)
    for index, result in enumerate(results):
        value = emitter.element(loaded, index, kind) if len(results) > 1 else loaded
        emitter.write(result, value, extend_sign)
    return True


@lowers("st", None, _ACCESS, portable=True)
def _store(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    address, sources = inst.operands[0], emitter.scalars(inst.operands[1])
    marks = _marks(emitter, inst.match, address, len(sources))
    if not marks or any(isinstance(each, Sink) for each in sources):
        return False
    kind = _element_type(emitter, inst.match)
    values = [emitter.read(each, kind) for each in sources]
    value = emitter.pack(values) if len(values) > 1 else values[0]
    emitter.store(value, accessed(emitter, address, inst.match), marks[1], marks[0])
    return True


@lowers("ldu", "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64", "global")
def _load_uniform(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    if "global" not in inst.match.flags:
        return False
    kind = inst.match.types[0]
    arguments = [accessed(emitter, inst.operands[1], inst.match), constant("i32", kind.size)]
    name = f"nvvm.ldu.global.i.i{kind.bits}.p1"
    # Merged with one in a branch's other arm, its address would no longer be uniform.
    value = emitter.call(f"i{kind.bits}", name, arguments, "argmem: read", "nomerge ")
    emitter.write(emitter.scalars(inst.operands[0])[0], value, kind.kind is Kind.SIGNED)
    return True


@lowers("ld st", None, None, portable=True)
def _access_parameter(emitter: FunctionEmitter, inst: BoundInstruction) -> bool:
    """A parameter is not in memory that asm could reach, and a hint about caches means nothing."""
    handler = _load if inst.match.opcode == "ld" else _store
    return chosen(SPACES, inst.match, 0) == _PARAM and handler(emitter, inst)
