"""`ptx("...")(...)` and `sreg("...")`: one call is one instruction, found in the ISA table."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from ptxtool.diagnostics import Diagnostic, Source, Span, listing, nearest, plural
from ptxtool.dsl import rules
from ptxtool.dsl.bit_operands import check_conversion, check_element, result_like, shuffled
from ptxtool.dsl.code import Code, Fence, Refusal
from ptxtool.dsl.conversions import coerce, convert
from ptxtool.dsl.language import Scalar
from ptxtool.dsl.operands import Argument, OperandMaker, conversion_help
from ptxtool.dsl.values import PRED, S32, U32, Selected, TypedValue, View, describe, flatten
from ptxtool.ir import TYPES, Kind, Name, Operand, Pair, Sink, Space, Statement, Type, Vector
from ptxtool.isa import (
    Effect,
    Match,
    Mismatch,
    Role,
    Shape,
    Slot,
    check_values,
    resolve,
    special_register,
    special_registers,
)
from ptxtool.isa import rules as isa_rules
from ptxtool.isa.compatibility import register_type
from ptxtool.isa.misspelling import misspelling
from ptxtool.isa.resolver import operand_names
from ptxtool.isa.slots import make_slot
from ptxtool.isa.spelling import readings
from ptxtool.isa.table import name_of

_INDICES = re.compile(r"%(n?tid|n?ctaid|laneid|n?warpid|n?clusterid|cluster_n?cta(id|rank))")
"""Special registers that are read as `s32`, so that arithmetic on them may go below zero."""
_LANE_MASKS = ("vote.", "activemask.", "match.")
"""Instructions whose `.b32` result is a set of lanes, and so an integer."""
_ACCESSES = re.compile(r"(ldu?|st|atom|red)\.|(ld|st)matrix.*\.x4")
"""Instructions that surely use their first operand's address, in every thread."""
_SPELLING = re.compile(r"[\w:.]+", re.ASCII)
_SHAPE_RULES = (isa_rules.OPERAND_KIND, isa_rules.VECTOR_SIZE)


class Overload(NamedTuple):
    """One way to call a spelling. A `d|p` is two destinations."""

    slots: tuple[Slot, ...]
    sources: tuple[Slot, ...]
    destinations: tuple[Slot, ...]


@lru_cache(maxsize=4096)
def signatures(spelling: str) -> tuple[Overload, ...]:
    """Every way to call a spelling, those with the fewest results first."""
    found = []
    for form, facts in readings(spelling):
        for layout in form.layouts:
            given = facts.given(operand_names(layout))
            slots = tuple(make_slot(form, pattern, given, {}) for pattern in layout)
            written = [each for each in slots if Role.OUT in each.role]
            destinations = tuple(x for each in written for x in (each, each.second) if x)
            sources = tuple(each for each in slots if Role.IN in each.role)
            found.append((form.is_quirk(given), Overload(slots, sources, destinations)))
    found.sort(key=lambda each: (each[0], len(each[1].destinations)))
    return tuple(dict.fromkeys(signature for _, signature in found))


def is_callable(spelling: str) -> bool:
    """Whether the table has the spelling, and Python has values for its operands."""
    found = signatures(spelling) if _SPELLING.fullmatch(spelling) else ()
    shapes = {slot.shape for each in found for slot in each.slots}
    return bool(found) and shapes.isdisjoint({Shape.LABEL, Shape.FREE})


def check_spelling(text: Source) -> None:
    """Refuse a spelling that the table does not have, at the word that is wrong."""
    spelling, whole = text.text, Span(text, 0, len(text.text))
    if not _SPELLING.fullmatch(spelling):
        message = "`ptx` takes one instruction's name and modifiers, such as `add.f32`"
        advice = "text with operands, or with several statements, goes to `inline_ptx`"
        raise Refusal(Diagnostic(rules.BAD_CALL, whole, message, advice))
    if not readings(spelling):
        fault = misspelling(spelling)
        words = [Span(text, *word.span()) for word in re.finditer(r"\.?[^.]+|\.", spelling)]
        span = words[fault.word] if fault.word is not None and fault.word < len(words) else whole
        opcode = spelling.partition(".")[0]
        own = not name_of(spelling) and hasattr(math, opcode) and f"write `math.{opcode}(x)`"
        raise Refusal(Diagnostic(fault.rule, span, fault.message, own or fault.help))
    if not is_callable(spelling):
        message = f"`{spelling}` needs a label or a prototype, which only PTX text can declare"
        advice = "use `if`, `while` and `@device` helpers, or `inline_ptx`"
        raise Refusal(Diagnostic(rules.BAD_CALL, whole, message, advice))


class Guarding(NamedTuple):
    """`predicate=` and `otherwise=`."""

    predicate: Name | None
    otherwise: Argument | None

    @classmethod
    def of(cls, code: Code, options: Mapping[str, Argument]) -> Guarding:
        """From a call's keywords."""
        given = {name: each for name, each in options.items() if each.value is not None}
        predicate, otherwise = given.get("predicate"), given.get("otherwise")
        if predicate is None:
            if otherwise and "predicate" not in options:
                raise code.refuse(rules.BAD_CALL, "`otherwise=` needs a `predicate=`")
            return cls(None, None)
        if predicate.value is True:
            return cls(None, None)
        with code.at(predicate.span):
            return cls(code.in_register(convert(code, predicate.value, PRED)), otherwise)

    def prefill(self, code: Code, results: Sequence[TypedValue]) -> None:
        """Give the results their values for a false predicate. One number stands for all."""
        if self.otherwise is None:
            return
        value, span, _ = self.otherwise
        values = list(flatten(value)) if isinstance(value, tuple) else [value] * len(results)
        with code.at(span):
            if not results or len(values) != len(results):
                message = (
                    f"there are {plural(len(results), 'result')} for `otherwise=` to stand for"
                )
                raise code.refuse(rules.BAD_CALL, f"{message}, and this is {describe(value)}")
            for result, each in zip(results, values, strict=True):
                code.copy(result, coerce(code, each, result.type))


def tie(code: Code, value: TypedValue, type: Type, asynchronous: bool) -> TypedValue:
    """A register that an instruction may update, filled ahead of a `wgmma.fence` if possible."""
    fence = code.fence if asynchronous else None
    if fence is None or value.operand in fence.later:
        return code.copied(value, type)
    with code.filling(fence.gap):
        return code.copied(value, type)


def note_writes(
    code: Code,
    statement: Statement,
    effects: Effect,
    replaced: Sequence[TypedValue],
    updated: Sequence[TypedValue],
) -> None:
    """Record which registers one of the user's statements writes."""
    code.results[statement] = [str(each.operand) for each in replaced]
    code.updates[statement] = [str(each.operand) for each in updated]
    if Effect.ASYNC in effects:
        code.in_flight.update(code.results[statement], code.updates[statement])


class _Attempt(NamedTuple):
    """The operands for one signature, each with its place; and what the call would give."""

    operands: tuple[Operand, ...]
    spans: tuple[Span, ...]
    results: tuple[object, ...]
    updated: tuple[TypedValue, ...]


@dataclass(slots=True)
class _Call:
    code: Code
    spelling: str
    arguments: Sequence[Argument]
    returns: Argument | None

    def attempt(self, signature: Overload, sinks: bool) -> _Attempt:
        """Make the operands. With `sinks`, a result that may be thrown away is."""
        code, maker = self.code, OperandMaker(self.code, self.spelling)
        given = dict(zip(signature.sources, self.arguments, strict=True))
        asked = dict(zip(signature.destinations, self._asked(signature), strict=True))
        operands, results = list[Operand](), list[object]()
        spans, updated = list[Span](), list[TypedValue]()
        for slot in signature.slots:
            spans.append(given[slot].span if slot in given else code.span)
            with code.at(spans[-1]):
                if slot.role is Role.INOUT:
                    updated += self._accumulators(maker, slot, given[slot].value)
                    results.append(tuple(updated))
                    operands.append(Vector(tuple(each.operand for each in updated)))
                elif slot in given:
                    _refuse_element(code, self.spelling, slot, given[slot])
                    operands.append(maker.make(slot, given[slot].value))
                else:
                    parts = [each for each in (slot, slot.second) if each]
                    made = [self._destination(x, asked[x], given, sinks) for x in parts]
                    results += [result for _, result in made if result is not None]
                    operands.append(Pair(made[0][0], made[1][0]) if slot.second else made[0][0])
        return _Attempt(tuple(operands), tuple(spans), tuple(results), tuple(updated))

    def _accumulators(self, maker: OperandMaker, slot: Slot, value: object) -> Iterator[TypedValue]:
        if not isinstance(value, tuple) or not value:
            message = f"operand `{slot.name}` of `{self.spelling}` must be a tuple of {slot.count}"
            raise self.code.refuse(isa_rules.OPERAND_KIND, f"{message}, not {describe(value)}")
        for each in value:
            scalar = maker.scalar(slot, each)
            yield tie(self.code, scalar, scalar.type, asynchronous=True)

    def _asked(self, signature: Overload) -> Sequence[object]:
        """What `returns=` says of each destination."""
        count = len(signature.destinations)
        if self.returns is None:
            return [None] * count
        value = self.returns.value
        asked = value if isinstance(value, tuple) and count != 1 else (value,)
        if len(asked) != count or any(map(_misfits, signature.destinations, asked)):
            with self.code.at(self.returns.span):
                shapes = dict.fromkeys(_shape(each) for each in signatures(self.spelling))
                message = f"`{self.spelling}` returns {listing(shapes)}, not {describe(value)}"
                raise self.code.refuse(isa_rules.OPERAND_COUNT, message)
        return asked

    def _destination(
        self, slot: Slot, asked: object, given: Mapping[Slot, Argument], sinks: bool
    ) -> tuple[Operand, object]:
        if sinks and "sink" in slot.allows:
            return Sink(), None
        if isinstance(asked, tuple) or (slot.count and asked is None):
            types = asked if isinstance(asked, tuple) else (None,) * (slot.count or 0)
            values = tuple(self._result(slot, each, given) for each in types)
            return Vector(tuple(each.operand for each in values)), values
        if isinstance(asked, Selected):
            value = self._result(slot, asked.whole, given)
            return Name(str(value.operand), asked.selector), value
        value = self._result(slot, asked, given)
        return Vector((value.operand,)) if slot.count else value.operand, value

    def _result(self, slot: Slot, asked: object, given: Mapping[Slot, Argument]) -> TypedValue:
        """Where the table says only "bits", a result is what the first source of that type is."""
        type = slot.type or TYPES["b32"]
        if isinstance(asked, Scalar):
            if register_type(type) != type and type.bits == asked.type.bits:
                return replace(self.code.register(type), type=asked.type)  # It has no registers.
            type = asked.type
        elif type.kind is Kind.BITS and self.spelling.startswith(_LANE_MASKS):
            type = U32
        elif type.kind is Kind.BITS and (not slot.judged_as or self.spelling.startswith("redux.")):
            alike = [x.value for each, x in given.items() if each.type == type and not each.count]
            place = next((each.value for each in self.arguments), None)
            type = result_like(self.code, self.spelling, type, alike, place)
        return self.code.register(type if type.bits >= 8 or type == PRED else TYPES["b8"])

    def judge(self, attempt: _Attempt) -> Match:
        """Let the table judge, and reword its complaint for Python."""
        lookup = self.code.registers.get
        try:
            match = resolve(self.spelling, attempt.operands, lookup)
            check_values(match, attempt.operands, lookup)
        except Mismatch as fault:
            raise Refusal(self._reworded(fault, attempt)) from None
        return match

    def _reworded(self, fault: Mismatch, attempt: _Attempt) -> Diagnostic:
        span = self.code.span if fault.operand is None else attempt.spans[fault.operand]
        written = " ".join(span.text.split())
        name = "the result" if span == self.code.span else f"`{written}`"
        name = "this" if len(name) > 40 else name
        message = re.sub(r"`[^`]*%_\$\d+[^`]*`", lambda _: name, fault.message)
        help = fault.help if fault.help and "%" not in fault.help else None
        wanted = re.search(r"cvt(?:\.r\w+)?\.(\w+)", fault.help or "")
        if self.spelling.startswith("shfl.") and (narrow := re.search(r"`\.(\w+(8|16))`", message)):
            name, wide = narrow[1], "f32" if "f" in narrow[1] else f"{narrow[1][0]}32"
            help = f"a shuffle moves 32 bits: shuffle `{wide}(x)`, and put `{name}(...)` around it"
            help += f"; `{name}x2(x, y)` packs two" * ("f" in name)
        elif wanted and not help and (bits := re.search(r"\.b(32|64)$", self.spelling)):
            help = (
                f"convert it first, with `f{bits[1]}(...)`, `s{bits[1]}(...)` or `u{bits[1]}(...)`"
            )
            help += '; `ptx("mov.b64")(x, returns=(u32, u32))` splits 64 bits' * (bits[1] == "32")
        elif wanted and not help:
            help = conversion_help(TYPES.get(wanted[1]))
        return Diagnostic(fault.rule, span, message, help)


def _refuse_element(code: Code, spelling: str, slot: Slot, given: Argument) -> None:
    """`a[i]` is taken for an address only if it cannot have been meant as the place itself."""
    if slot.shape is not Shape.ADDRESS or not (place := given.element) or slot.space is Space.TMEM:
        return
    held, moved = place.element, TYPES.get(spelling.rpartition(".")[2])
    reachable = slot.space in (place.space, Space.GENERIC) or place.space is Space.GENERIC
    itself = reachable and (
        moved.bits == held.bits and moved.is_integer if moved else place.space is Space.SHARED
    )
    least = 32 if slot.space in (Space.SHARED, Space.LOCAL, Space.CONST) else 64
    if itself or not held.is_integer or held.bits < least:
        written = " ".join(given.span.text.split())
        message = f"`{spelling}` takes an address here, but `{written}` is the element's value"
        advice = f"write `address_of({written})`"
        if held.is_integer and held.bits >= 32:
            advice += f", or `u{held.bits}({written})` if the element holds the address"
        raise code.refuse(isa_rules.OPERAND_KIND, message, advice)


def _misfits(slot: Slot, asked: object) -> bool:
    if isinstance(asked, tuple):
        return not slot.count or not asked or not all(isinstance(each, Scalar) for each in asked)
    whole = asked.whole if isinstance(asked, Selected) else asked
    return not isinstance(whole, Scalar) or (slot.count or 1) > 1


def _shape(signature: Overload) -> str:
    def one(slot: Slot) -> str:
        name = slot.type.name if slot.type else "b32"
        return f"({name},) * {slot.count}" if slot.count else name

    return ", ".join(map(one, signature.destinations)) or "nothing"


def call(
    code: Code, spelling: str, arguments: Sequence[Argument], options: Mapping[str, Argument]
) -> object:
    """Emit an instruction. Gives its destination, a tuple of several, or `None`."""
    for name in options.keys() - {"predicate", "otherwise", "returns"}:
        with code.at(options[name].span):
            message = (
                f"an instruction takes `predicate=`, `otherwise=` and `returns=`, not `{name}=`"
            )
            raise code.refuse(rules.BAD_CALL, message)
    guarding = Guarding.of(code, options)
    attempt, match = _choose(_Call(code, spelling, arguments, options.get("returns")))
    values = [each for each in flatten(attempt.results) if isinstance(each, TypedValue)]
    fresh = [] if attempt.updated else values
    guarding.prefill(code, fresh)
    if spelling.startswith("wgmma.fence"):
        code.fence = Fence(code.gap(), set())
    instruction = code.emit(spelling, *attempt.operands, guard=guarding.predicate)
    instruction.operand_spans = attempt.spans
    if _ACCESSES.match(spelling) and isinstance(place := arguments[0].value, View):
        check_element(code, match, place)
        instruction.expectations = place.expectations
    if match.name == "cvt":
        check_conversion(code, match, arguments[0].value)
    kept = guarding.otherwise is not None
    note_writes(
        code, instruction, match.effects, [] if kept else fresh, values if kept else attempt.updated
    )
    results = attempt.results
    if match.opcode == "shfl" and not options.keys() & {"returns", "otherwise"}:
        results = shuffled(code, arguments[0].value, results[0]), *results[1:]
    return results[0] if len(results) == 1 else results or None


def _choose(call: _Call) -> tuple[_Attempt, Match]:
    """The first signature that the arguments suit; else the complaint of the closest."""
    code, count = call.code, len(call.arguments)
    fitting = [each for each in signatures(call.spelling) if len(each.sources) == count]
    failures = []
    for sinks in (False, True):
        for signature in fitting:
            mark, attempt = code.mark(), None
            try:
                attempt = call.attempt(signature, sinks)
                return attempt, call.judge(attempt)
            except Refusal as refusal:
                if refusal.fatal:
                    raise
                code.rewind(mark)
                failures.append(((_distance(refusal), attempt is None), refusal))
    if failures:
        raise min(failures, key=lambda each: each[0])[1]
    raise _wrong_count(code, call.spelling, count)


def _distance(refusal: Refusal) -> int:
    assert refusal.diagnostic
    rule = refusal.diagnostic.rule
    return (
        2 if rule is isa_rules.OPERAND_COUNT else int(rule in _SHAPE_RULES or rule.code[0] == "I")
    )


def _wrong_count(code: Code, spelling: str, count: int) -> Refusal:
    known = signatures(spelling)
    counts = sorted({len(each.sources) for each in known})
    takes = f"{listing(counts).replace('`', '')} source operand{'' if counts == [1] else 's'}"
    closest = min(known, key=lambda each: abs(len(each.sources) - count))
    names = ", ".join(slot.name for slot in closest.sources)
    advice = f"call it with `({names})`" + "; it returns its destinations" * bool(
        closest.destinations
    )
    return code.refuse(isa_rules.OPERAND_COUNT, f"`{spelling}` takes {takes}, not {count}", advice)


def read_special(code: Code, text: str) -> object:
    """A special register; of one with elements, `%tid` is the tuple of `.x`, `.y` and `.z`."""
    name, dot, selector = text.partition(".")
    register = special_register(name)
    if register is None:
        close = nearest(name[:40], [each.name for each in special_registers()])
        advice = close and f"did you mean `{close}`?"
        raise code.refuse(rules.BAD_CALL, f"there is no special register `{name[:40]}`", advice)
    if register.vector and not dot:
        return tuple(read_special(code, f"{name}.{each}") for each in "xyz")
    if dot and not (register.vector and selector in ("x", "y", "z", "w")):
        parts = "has the elements `.x`, `.y` and `.z`" if register.vector else "has no elements"
        raise code.refuse(rules.BAD_CALL, f"`{name}` {parts}")
    index = bool(_INDICES.fullmatch(name))
    type = S32 if index else U32 if name.startswith("%lanemask") else register.type
    value = code.compute(f"mov{register.type}", type, Name(name, selector or None))
    return replace(value, nonnegative=index)
