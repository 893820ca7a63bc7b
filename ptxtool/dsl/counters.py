"""The counter of a loop over `range(...)`, which gives Python's items and never wraps past them."""

from __future__ import annotations

from dataclasses import replace

from ptxtool.dsl import rules
from ptxtool.dsl.arithmetic import binary, combine
from ptxtool.dsl.code import Code
from ptxtool.dsl.conversions import constant, convert, instruction, select
from ptxtool.dsl.promotion import (
    bounds_of,
    fits,
    integer_type,
    is_nonnegative,
    may_outgrow,
    may_reach_top_bit,
    promoted,
    stays_weak,
)
from ptxtool.dsl.values import PRED, S32, S64, U32, U64, Range, TypedValue, describe
from ptxtool.ir import Name, Type

_Bounds = tuple[int, int] | None
_ENDLESS = 2**52
"""More rounds than a thread makes in a year."""


def _cannot_wrap(type: Type, first: _Bounds, last: _Bounds, step: int) -> bool:
    if first and all(fits(each + step * _ENDLESS, type, exactly=True) for each in first):
        return True
    return abs(step) == 1 or bool(last and all(fits(x + step, type, exactly=True) for x in last))


class Counter:
    """The items have the type that holds the bounds. The count itself may need a wider one."""

    def __init__(self, code: Code, over: Range) -> None:
        self.code, self.over = code, over
        start, stop, step = map(promoted, (over.start, over.stop, over.step))
        ends = [start, stop] if isinstance(step, int) else [start, stop, step]
        type = integer_type(ends)
        if type is None or (isinstance(step, int) and not fits(step, S64, exactly=True)):
            given = ", ".join(map(describe, (start, stop, step)))
            advice = "convert them, with `s64(...)` or `u64(...)`"
            raise code.refuse(rules.KERNEL_TYPE, f"no type holds all of {given}", advice)
        first, last = bounds_of(start), bounds_of(stop)
        falls = isinstance(step, int) and step < 0
        nonnegative = is_nonnegative(start) and is_nonnegative(step)
        to_zero = is_nonnegative(stop) or (stop == -1 and not over.offset)
        self._item = TypedValue(type, Name(""), nonnegative or (falls and to_zero))
        if stays_weak(ends) or (type.bits == 32 and (may_outgrow(start) or may_outgrow(stop))):
            known = over.known
            items = (known[0], known[-1]) if known else (*first, *last) if first and last else ()
            bounds = (min(items), max(items)) if items else None
            self._item = replace(self._item, weak=True, bounds=bounds)

        self._outgrows = type.bits == 32 and any(map(may_outgrow, ends))
        if any(map(may_reach_top_bit, ends)) and all(map(is_nonnegative, ends)):
            type = U64
        elif self._outgrows:
            type = S64
        limit: object = stop
        self._clamps = False
        if isinstance(step, int) and _cannot_wrap(type, first, last, step):
            pass
        elif type in (S32, S64) and nonnegative and integer_type([step]) in (S32, type):
            # The sum of two such numbers fits in their unsigned type.
            limit = stop if is_nonnegative(stop) else combine(code, "max", stop, 0)
            limit, type = convert(code, limit, type), U32 if type == S32 else U64
        elif type.bits == 32:
            type = S64
        else:
            self._clamps = True
        self.start, self._stop = (code.copied(convert(code, x, type)) for x in (start, limit))
        self._step = convert(code, step, type)

    def item(self, count: object) -> TypedValue:
        """What the loop's variable is given."""
        if offset := self.over.offset:
            assert isinstance(count, TypedValue)
            count = instruction(self.code, "add", count, constant(self.code, offset, count.type))
        exact = convert(self.code, count, S64) if self._outgrows and self._item.weak else None
        operand = convert(self.code, count, self._item.type).operand
        return replace(self._item, operand=operand, exact=exact)

    def goes_on(self, count: object) -> TypedValue:
        """Whether the count is one of the items."""
        code, step = self.code, self.over.step
        if isinstance(step, int):
            return binary(code, "<" if step > 0 else ">", count, self._stop)
        up = binary(code, "&", binary(code, ">", step, 0), binary(code, "<", count, self._stop))
        if is_nonnegative(step):
            return up
        down = binary(code, "&", binary(code, "<", step, 0), binary(code, ">", count, self._stop))
        return binary(code, "|", up, down)

    def following(self, count: object) -> TypedValue:
        """The next count. With no wider type to count in, one that wraps becomes the end."""
        code, step = self.code, self.over.step
        assert isinstance(count, TypedValue)
        after = instruction(code, "add", count, self._step)
        if not self._clamps:
            return after
        falls = (
            constant(code, step < 0, PRED) if isinstance(step, int) else binary(code, "<", step, 0)
        )
        wrapped = binary(code, "^", binary(code, "<", after, count), falls)
        return select(code, wrapped, self._stop, after)


def backwards(code: Code, over: Range) -> Range:
    """`reversed(over)`"""
    if over.known is not None:
        items = over.known[::-1]
        return Range(items.start, items.stop, items.step, once=True)
    if over.step != 1:
        message = "`reversed` takes a range with run-time bounds only if its step is 1"
        raise code.refuse(rules.NOT_CONSTANT, message, "count down, with a negative step")
    start, stop = over.stop, over.start
    if integer_type([start, stop]) == U32 and not (may_outgrow(start) or may_outgrow(stop)):
        # A difference of its items is to have a sign.
        start, stop = convert(code, start, S64), convert(code, stop, S64)
    return Range(start, stop, -1, once=True, offset=-1)
