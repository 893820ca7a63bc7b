"""Arithmetic on values that are partly unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import gcd
from operator import add, and_, eq, floordiv, lt, mod, mul

from ptxtool.ir import TYPES, Type, Variable
from ptxtool.passes.analysis.block.values import (
    MEMORY,
    MIXED,
    POLLED,
    Atom,
    Block,
    Compound,
    Predicate,
    Spread,
    Test,
    Value,
    unknown,
)

_MOST_TERMS = 8
_MOST_ROOTS = 12
_LARGEST_COMPOUND = 24
_HUGE = 2**70


@cache
def _wrapping(bits: int, signed: bool) -> Callable[[int], int]:
    half, mask = signed << bits - 1, 2**bits - 1
    return lambda number: (number + half & mask) - half


def _select(truth: int, chosen: int, other: int) -> int:
    return chosen if truth else other


def only_base(operands: Sequence[Value]) -> Variable | None:
    """The variable that some of the operands count from, if there is just one."""
    bases = {each.base for each in operands if each.base}
    return bases.pop() if len(bases) == 1 else None


class Algebra:
    """Operations for the threads that are `active`. A variable is taken to lie at address 0."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.active = block.all
        self._atoms: dict[object, Atom] = {}

    def opaque(
        self, name: object, operands: Sequence[Value], lossy: bool = False, factor: int = 1
    ) -> Value:
        """An unknown function of the operands. A `lossy` one may be the same for unequal ones."""
        key = name, *operands
        atom = self._atoms.get(key)
        if atom is None:
            atoms = [atom for each in operands for atom, _ in each.terms]
            spread = max(
                [self.block.spread(v, self.active) for v in operands], default=Spread.UNIFORM
            )
            murky = any(each.murky for each in atoms)
            murky |= any(each.table for each in operands) and not spread
            if lossy:
                kept = max([each.spread for each in atoms if each.data], default=Spread.UNIFORM)
                spread, murky = kept, murky or kept < spread
            roots = frozenset[object]().union(*[each.roots for each in atoms])
            if len(roots) > _MOST_ROOTS:
                roots = roots & {POLLED, MIXED} | {MEMORY}
            if MIXED in roots:
                spread, murky = Spread.UNIFORM, True
            atom = self._atoms[key] = Atom(spread, murky, roots)
            atom.data = any(each.data and each.spread == spread for each in atoms)
        return unknown(atom, factor)

    def wrap(self, value: Value, type: Type, signed: bool) -> Value:
        """A known value as an integer of a type. One that is partly unknown is taken to fit."""
        if value.terms:
            return value
        function, table = _wrapping(type.bits, signed), value.table
        low = value.constant + (table.low if table else 0)
        high = value.constant + (table.high if table else 0)
        if function(low) == low and function(high) == high:
            return value
        return self.block.apply(function, value)._replace(base=value.base)

    def add(self, left: Value, right: Value) -> Value:
        """The sum."""
        constant, table = left.constant + right.constant, left.table or right.table
        if left.table and right.table:
            table = self.block.apply(add, Value(0, left.table), Value(0, right.table)).table
        terms = left.terms or right.terms
        if left.terms and right.terms:
            factors = dict(left.terms)
            for atom, factor in right.terms:
                factors[atom] = factors.get(atom, 0) + factor
            kept = [each for each in factors.items() if each[1]]
            terms = tuple(sorted(kept, key=lambda each: each[0].serial))
            if len(terms) > _MOST_TERMS:
                many = Value(0, None, terms)
                terms = self.opaque(add, [many], factor=many.step).terms
        if left.base and right.base and left.base is not right.base:
            return unknown()
        return Value(constant, table, terms, left.base or right.base)

    def subtract(self, left: Value, right: Value) -> Value:
        """The difference."""
        if right.base and left.base and left.base is not right.base:
            return unknown()
        moved = self.scale(right._replace(base=None), -1)
        return self.add(left._replace(base=None) if right.base else left, moved)

    def scale(self, value: Value, factor: int) -> Value:
        """The product with a number."""
        table = value.table
        if table:
            table = self.block.apply(mul, Value(0, table), Value(factor)).table
        terms = tuple([(atom, each * factor) for atom, each in value.terms]) if factor else ()
        sizes = [value.constant * factor, table.content if table else 0, *[n for _, n in terms]]
        if max(map(abs, sizes)) > _HUGE:
            return unknown()
        return Value(value.constant * factor, table, terms, value.base)

    def multiply(self, left: Value, right: Value, type: Type) -> Value:
        """The product, of that type."""
        for value, other in ((left, right), (right, left)):
            if (number := other.number) is not None:
                return self.wrap(self.scale(value, number), type, True)
        if not left.terms and not right.terms:
            return self.wrap(self.block.apply(mul, left, right), type, True)
        factor = _content(left) * _content(right)
        product = self.opaque(mul, [left, right], factor=factor if 0 < factor < _HUGE else 1)
        indices = [each for each in (left, right) if each.table and each.at(1) != each.at(0)]
        product.terms[0][0].strided = len(indices) == 1 and left.settled and right.settled
        return product

    def quotient(self, value: Value, divisor: int) -> Value:
        """The quotient by a positive number, rounded down."""
        if value.step % divisor:
            return self.opaque(floordiv, [value, Value(divisor)], lossy=True)
        terms = tuple([(atom, factor // divisor) for atom, factor in value.terms])
        known = self.block.apply(floordiv, value, Value(divisor))
        return Value(known.constant, known.table, terms, value.base)

    def remainder(self, value: Value, divisor: int) -> Value:
        """The remainder by a positive number."""
        if value.step % divisor:
            return _at_most(self.opaque(mod, [value, Value(divisor)]), divisor - 1)
        return self.block.apply(mod, value, Value(divisor))

    def bitwise(self, function: Callable[[int, int], int], left: Value, right: Value) -> Value:
        """`and`, `or` or `xor`; exact where the unknown part lies clear of the bits that change."""
        if right.terms:
            left, right = right, left
        low, high = self.block.extent(right, self.block.all)
        reach = 1 << max(high, ~low).bit_length()
        masking = function is and_
        if right.terms or (left.terms and (left.step % reach or (low < 0 and not masking))):
            mask = right.number if masking else None
            lossy = not (mask or 0) & 1
            found = self.opaque(function, [left, right], lossy, mask & -mask if mask else 1)
            return _at_most(found, mask) if mask and mask > 0 else found
        if left.terms and masking and low < 0 <= high:
            return self.opaque(function, [left, right], lossy=True)
        known = self.block.apply(function, left, right)
        terms = () if masking and low >= 0 else left.terms
        return Value(known.constant, known.table, terms, only_base([left, right]))

    def pack(self, low: Value, high: Value) -> Value:
        """Two words as one value."""
        if low.terms or high.terms:
            return self.opaque(Algebra.pack, [low, high])
        return self.add(self.wrap(low, TYPES["u32"], False), self.scale(high, 2**32))

    def select(self, predicate: Predicate, chosen: Value, other: Value) -> Value:
        """One value where the predicate holds, and the other elsewhere."""
        if chosen == other:
            return chosen
        if not isinstance(predicate, int):
            value = self.opaque(
                (_select, predicate), [chosen, other, self.as_value(predicate)], True
            )
            value.terms[0][0].choice = predicate, chosen, other
            return value
        if predicate & self.active in (0, self.active):
            return chosen if predicate & self.active else other
        return self.blend(predicate, chosen, other)

    def blend(self, threads: int, chosen: Value, other: Value) -> Value:
        """One value for some threads, and the other for the rest."""
        if chosen == other:
            return chosen
        if chosen[2:] != other[2:]:
            return unknown()
        known = self.block.apply(_select, self.block.truths(threads), chosen, other)
        return Value(known.constant, known.table, *chosen[2:])

    def as_value(self, predicate: Predicate) -> Value:
        """A value that varies as a predicate does."""
        if isinstance(predicate, int):
            return self.block.truths(predicate)
        if isinstance(predicate, Test):
            return self.opaque(Test, [predicate.difference], lossy=True)
        return self.opaque(Compound, list(map(self.as_value, predicate.parts)), lossy=True)

    def compare(self, equality: bool, left: Value, right: Value, unsigned: bool) -> Predicate:
        """`left == right`, or `left < right`."""
        if left.base is not right.base:
            return Test(equality, self.opaque(lt, [left, right], lossy=True))
        for value, other, swapped in ((left, right, False), (right, left, True)):
            choice = len(value.terms) == 1 and value.terms[0][0].choice
            if choice and value == unknown(value.terms[0][0]) and not other.terms:
                predicate, *options = choice
                if not any(each.terms for each in options):
                    pairs = [(other, each) if swapped else (each, other) for each in options]
                    yes, no = (self.compare(equality, *pair, unsigned) for pair in pairs)
                    return self.either(
                        self.both(predicate, yes), self.both(self.negate(predicate), no)
                    )
        difference = self.subtract(left, right)
        if not difference.terms:
            return self.block.where(self.block.apply(eq if equality else lt, difference, Value()))
        # An unsigned comparison of a sum may be a range check in disguise.
        wraps = unsigned and any(
            v.terms and self.block.extent(v, self.active)[0] < 0 for v in (left, right)
        )
        if wraps and not equality:
            inside = self.compare(False, left, right, False)
            return self.both(self.negate(self.compare(False, left, Value(), False)), inside)
        return Test(equality, difference, unsigned and not (left.terms and right.terms))

    def negate(self, predicate: Predicate) -> Predicate:
        """Not."""
        if isinstance(predicate, int):
            return self.block.all ^ predicate
        if isinstance(predicate, Test):
            return Compound(True, predicate)
        if predicate.negated and len(predicate.parts) == 1:
            return predicate.parts[0]
        return Compound(not predicate.negated, *predicate.parts)

    def both(self, left: Predicate, right: Predicate) -> Predicate:
        """And."""
        if isinstance(right, int):
            left, right = right, left
        if isinstance(left, int) and isinstance(right, int):
            return left & right
        if left == 0 or left == self.block.all:
            return right if left else 0
        found = Compound(False, left, right)
        return found if found.size < _LARGEST_COMPOUND else Test(True, unknown())

    def either(self, left: Predicate, right: Predicate) -> Predicate:
        """Or."""
        return self.negate(self.both(self.negate(left), self.negate(right)))


def _at_most(value: Value, most: int) -> Value:
    """Note the range of an unknown value."""
    atom, factor = value.terms[0]
    atom.least, atom.most = 0, most // factor
    return value


def _content(value: Value) -> int:
    """What a value is a multiple of."""
    return gcd(value.constant, value.table.content if value.table else 0, value.step)
