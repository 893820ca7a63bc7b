"""Every spelling that the tables allow, written out over the registers `%d0`... and `%s0`..."""

import functools
import itertools

from ptxtool.diagnostics import Source
from ptxtool.ir import NEWEST_VERSION, Version
from ptxtool.isa import Mismatch, Role, forms, resolve
from ptxtool.isa.resolver import make_match, operand_names
from ptxtool.isa.spelling import Reading, facts_of, is_allowed
from ptxtool.parser import parse_statements

OPCODES = """
    add sub mul mad mul24 mad24 sad div rem abs neg min max dp2a dp4a clmad addc subc madc
    popc clz bfind fns brev bfe bfi szext bmsk and or xor not cnot lop3 shf shl shr prmt
    fma testp copysign rcp sqrt rsqrt sin cos lg2 ex2 tanh set setp selp slct cvt
    vadd vsub vabsdiff vmin vmax vshl vshr vmad vset
    vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4
"""
ARITHMETIC = frozenset(OPCODES.split())


def _spellings(form, without):
    choices = [
        [value for value in place.values if value not in without] + [None] * place.optional
        for place in form.places
    ]
    for words in itertools.product(*choices):
        facts = facts_of(form, {index: word for index, word in enumerate(words) if word})
        if is_allowed(Reading(form, facts)):
            yield ".".join([form.name, *filter(None, words)]), facts


@functools.cache
def matches(opcodes, target=None, version: Version = NEWEST_VERSION, without=frozenset()):
    """A match for each spelling and operand list of the ISA, leaving out the `without` words."""
    found = []
    for form in forms():
        if form.name.partition(".")[0] not in opcodes:
            continue
        for (spelling, facts), layout in itertools.product(_spellings(form, without), form.layouts):
            facts = facts.given(operand_names(layout))
            if not any(constraint.broken(facts) for constraint in form.constraints):
                found.append(make_match(spelling, form, layout, facts, {}))
    return [
        match
        for match in found
        if not match.quirk and (not target or all(n.met(version, target) for n in match.needs))
    ]


def value_types(match, role):
    """The type of each register that is read, or written, with vectors and `d|p` flattened."""
    slots = [each for slot in match.slots for each in (slot, slot.second) if each]
    return [
        slot.type
        for slot in slots
        if role in slot.role and not slot.constant
        for _ in range(slot.count or 1)
    ]


def operand_texts(match):
    """The operands as PTX, with `None` for a constant."""
    numbers = {"%d": itertools.count(), "%s": itertools.count()}

    def text(slot):
        prefix = "%d" if Role.OUT in slot.role else "%s"
        names = ", ".join(f"{prefix}{next(numbers[prefix])}" for _ in range(slot.count or 1))
        first = f"{{{names}}}" if slot.count else names
        return f"{first}|{text(slot.second)}" if slot.second else first

    return [None if slot.constant else text(slot) for slot in match.slots]


def read(line):
    """The match and the operands of one instruction, or `None` if the tables refuse it."""
    (instruction,), faults = parse_statements(Source("line", line))
    assert not faults, line
    try:
        return resolve(instruction.spelling, instruction.operands), instruction.operands
    except Mismatch:
        return None
