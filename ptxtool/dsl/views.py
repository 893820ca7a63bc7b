"""Other ways to see an array's memory, by NumPy's rules: slices, `.view` and `.reshape`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from ptxtool.dsl import memory, rules
from ptxtool.dsl.arithmetic import combine, combine_all
from ptxtool.dsl.code import Code
from ptxtool.dsl.constants import integer
from ptxtool.dsl.conversions import convert
from ptxtool.dsl.promotion import is_whole, may_outgrow, may_reach_top_bit
from ptxtool.dsl.values import S32, S64, U64, TypedValue, View, describe, expectation
from ptxtool.ir import Type

Side: TypeAlias = int | TypedValue
_ALL = slice(None)


def _side(code: Code, value: object) -> Side:
    """An integer in a signed type, so that a difference does not wrap."""
    if isinstance(value, int):
        return value
    if not (isinstance(value, TypedValue) and is_whole(value.type)):
        raise code.refuse(rules.KERNEL_TYPE, f"this needs an integer, not {describe(value)}")
    return convert(code, value, S32 if value.type == S32 and not may_outgrow(value) else S64)


def _work(code: Code, symbol: str, left: object, right: object) -> Side:
    return _side(code, combine(code, symbol, left, right))


def _strides(code: Code, view: View) -> tuple[Side, ...]:
    found: list[Side] = [view.element.size]
    for side in () if view.strides else (view.shape or ())[:0:-1]:
        found.insert(0, _work(code, "*", found[0], side))
    return view.strides or tuple(found)


def _cut(code: Code, cut: slice, side: Side | None) -> tuple[Side, Side, int]:
    """A slice's start, length and step. A pointer has no side, so nothing counts from its end."""
    step = 1 if cut.step is None else integer(code, cut.step, "a slice's step")
    if not step or (side is None and (cut.stop is None or step < 0)):
        message = (
            "a pointer's slice needs an end and a positive step" if step else "the step is zero"
        )
        raise code.refuse(rules.CONSTANT_FAILURE, message)

    def end(given: object, default: int) -> Side:
        if side is None:
            return _side(code, 0 if given is None else given)
        ends = (0, side) if step > 0 else (_work(code, "-", side, 1), -1)
        if given is None:
            return ends[default]
        low, high = ends if step > 0 else ends[::-1]
        if isinstance(given, TypedValue) and (given.type == U64 or may_reach_top_bit(given)):
            given = combine(code, "min", given, 2**63 - 1)
        position = memory.from_end(code, _side(code, given), side)
        return _work(code, "min", _work(code, "max", position, low), high)

    start, stop = end(cut.start, 0), end(cut.stop, 1)
    span = _work(code, "-", *((stop, start) if step > 0 else (start, stop)))
    if abs(step) > 1:  # Adding the step to round up could wrap.
        span = _work(code, "+", _work(code, "//", _work(code, "-", span, 1), abs(step)), 1)
    return start, _work(code, "max", span, 0), step


def part_of(code: Code, view: View, indices: Sequence[object]) -> View:
    """`view[indices]`, where each is an integer or a slice."""
    sides: Sequence[Side | None] = (None,) if view.shape is None else memory.sides_of(view)
    if not 1 <= len(indices) <= len(sides):
        takes = "one index" if len(sides) == 1 else f"1 to {len(sides)} indices"
        message = f"{describe(view)} takes {takes}, not {len(indices)}"
        raise code.refuse(rules.KERNEL_TYPE, message)
    if not view.strides and not any(isinstance(each, slice) for each in indices):
        return memory.locate(code, view, indices)
    indices = [*indices, *[_ALL] * (len(sides) - len(indices))]
    shape, strides, contiguous = list[Side](), list[Side](), not view.strides
    view = replace(view, expectations=()) if view.shape is None else view
    for axis, stride in enumerate(_strides(code, view)):
        index, side = indices[axis], sides[axis]
        contiguous &= not shape or index == _ALL
        if not isinstance(index, slice):
            view, start = memory.indexed(code, view, axis, index)
        else:
            start, length, step = (
                (0, side, 1) if index == _ALL and side else _cut(code, index, side)
            )
            contiguous &= step == 1
            shape.append(length)
            strides.append(_work(code, "*", stride, step))
        view = memory.advance(code, view, start, stride)
    contiguous |= strides in ([], [view.element.size])
    return replace(view, shape=(*shape,), strides=None if contiguous else (*strides,), part=True)


def _requiring(code: Code, view: View, one: Side, other: Side, message: str) -> View:
    """The view, for as long as two numbers are equal."""
    if isinstance(one, TypedValue) or isinstance(other, TypedValue):
        needed = expectation("equal", f"uses an array that {message}", one, other)
        return replace(view, expectations=(*view.expectations, needed))
    if one != other:
        raise code.refuse(rules.CONSTANT_FAILURE, f"this {message % (one, other)}")
    return view


def viewed(code: Code, view: View, element: Type) -> View:
    """The same bytes as other elements. The last side changes with their size."""
    if view.shape is None or element.size == view.element.size:
        return replace(view, element=element)
    if view.strides and view.strides[-1] != view.element.size:
        message = "to change the size of the elements, the last axis must be contiguous"
        raise code.refuse(rules.KERNEL_TYPE, message)
    *rows, last = memory.sides_of(view)
    size = _work(code, "*", last, view.element.size)
    last = _work(code, "//", size, element.size)
    whole = _work(code, "*", last, element.size)
    view = _requiring(code, view, size, whole, "has rows of %d bytes, and a view of only %d")
    strides = view.strides and (*view.strides[:-1], element.size)
    return replace(view, element=element, shape=(*rows, last), strides=strides)


def reshaped(code: Code, view: View, given: Sequence[object]) -> View:
    """The same elements in another shape. One side may be -1, for what is left."""
    sides = [_side(code, each) for each in given]
    if view.strides:
        message = "only a contiguous array can be reshaped: a kernel makes no copy"
        raise code.refuse(rules.KERNEL_TYPE, message, "reshape it before it is sliced")
    negative = [each for each in sides if isinstance(each, int) and each < 0]
    if not sides or negative not in ([], [-1] * (view.shape is not None)):
        message = "a shape has one or more sides, and for an array one of them may be -1"
        raise code.refuse(rules.BAD_CALL, message)
    if view.shape is None:
        return replace(view, shape=tuple(sides), part=True, expectations=())

    def product(factors: Sequence[Side]) -> Side:
        return _side(code, combine_all(code, "*", 1, (x for x in factors if x != -1)))

    size = product(memory.sides_of(view))
    sides = [_work(code, "//", size, product(sides)) if x == -1 else x for x in sides]
    view = _requiring(code, view, size, product(sides), "has %d elements, and a shape for %d")
    return replace(view, shape=tuple(sides))
