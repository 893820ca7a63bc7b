"""Numbers each operand by its kind, so that instructions of one kind are resolved only once.

Two operands have the same kind only if `resolve` cannot tell them apart: registers of one type,
or any two integer constants. A megabyte of compiler output has about two hundred distinct pairs of
a spelling and its operands' kinds. Within a scope, an operand's `key` decides its kind.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import count

from ptxtool.ir import Address, Name, Operand, Placeholder, TargetList, Variable
from ptxtool.ir.operands import parts
from ptxtool.isa import SpecialRegister
from ptxtool.passes.program import BoundFunction, Program
from ptxtool.passes.validate.parameters import is_parameter
from ptxtool.passes.validate.scopes import Scopes, split_number

RESPELT, PARAMETER, REPORTED, UNDECLARED = 1, 2, 4, 8
"""The marks of an operand that needs more than its kind: it holds a name that has another unique
spelling, a `.param` variable, a special register that must be reported, or an unknown name."""

NUMBERS: dict[object, int] = {}
"""The number of each kind. None is given twice, so these can be forgotten at any time."""
PREDICATES: set[int | None] = set()
"""The kinds of operand that have been found fit to be a guard."""
_SERIALS = count(1)


def _number(sort: object) -> int:
    return NUMBERS.setdefault(sort, next(_SERIALS))


def _name_kind(symbol: object, selector: str | None) -> int:
    if type(symbol) is Variable:
        return _number((symbol.space, symbol.type.name, symbol.vector, not symbol.shape, selector))
    if type(symbol) is SpecialRegister:
        return _number((symbol.name, selector))
    return _number((type(symbol), type(symbol) is TargetList and symbol.calls, selector))


@lru_cache(maxsize=1 << 15)
def _member(name: str) -> tuple[str, int]:
    """`%r12` as `%r` and 12; no stem for what is not a range's member in its usual spelling."""
    stem, number = split_number(name)
    if number is None or name[0] == "$" or name != f"{stem}{number}":
        return "", 0
    return stem, number


def forget_names() -> None:
    """Drop what is kept for the spelling of each register, to judge the next module sooner."""
    _member.cache_clear()


class Kinds:
    """The operands met so far in one function, by their keys.

    `known` has the kinds of those with no mark. `is_usable` says whether a special register may be
    read with nothing to report.
    """

    def __init__(
        self,
        program: Program,
        function: BoundFunction,
        scopes: Scopes,
        is_usable: Callable[[SpecialRegister], bool],
    ) -> None:
        self._outer, self._symbols = program.symbols, function.symbols
        self._scopes, self._ranges, self._is_usable = scopes, scopes.plain, is_usable
        self.known: dict[str, int] = {}
        self._marked: dict[str, tuple[int, int]] = {}
        self._range_kinds: dict[Variable, int] = {}
        self._scoped: list[list[str]] = []

    def enter(self) -> None:
        """A scope opens."""
        self._scoped.append([])

    def leave(self) -> None:
        """A scope closes, and what was learnt in it may no longer hold."""
        for key in self._scoped.pop():
            if not self.known.pop(key, None):
                self._marked.pop(key, None)

    def forget(self) -> None:
        """A name is about to be hidden."""
        self.known.clear()
        self._marked.clear()

    def learn(self, operand: Operand) -> int | None:
        """The kind of an operand that is not `known`, unless it has a mark.

        Compilers give nearly every result a new register of a range, so that is tried first.
        It saves a quarter of the time that a large file takes to validate.
        """
        key = operand.key
        stem, number = _member(key) if type(operand) is Name else ("", 0)
        if stem in self._ranges and key not in self._outer:
            declared = self._ranges[stem]
            if number < (declared.count or 0):
                if declared not in self._range_kinds:
                    self._range_kinds[declared] = _name_kind(declared, None)
                self._symbols[key] = declared
                kind = self.known[key] = self._range_kinds[declared]
                return kind
        kind, marks = self._marked.get(key) or self._bind(operand)
        return None if marks else kind

    def of(self, operand: Operand) -> tuple[int, int]:
        """Any operand's kind and marks."""
        key = operand.key
        if key in self._marked:
            return self._marked[key]
        kind = self.known.get(key) or self.learn(operand)
        return (kind, 0) if kind else self._marked.get(key, (0, UNDECLARED))

    def _bind(self, operand: Operand) -> tuple[int, int]:
        marks = 0
        if type(operand) is Name or type(operand) is Placeholder:
            name = operand.name if type(operand) is Name else str(operand)
            if not (binding := self._scopes.use(name)):
                return 0, UNDECLARED
            # A placeholder has yet to be filled, even where a register is spelt like it.
            symbol, respelt = binding.symbol, binding.unique != name or type(operand) is Placeholder
            kind, marks = _name_kind(symbol, operand.selector), RESPELT * respelt
            if type(symbol) is SpecialRegister:
                marks |= REPORTED * (not self._is_usable(symbol))
            elif is_parameter(symbol):
                marks |= PARAMETER
        elif inner := parts(operand):
            sort: list[object] = [type(operand), type(operand) is Address and operand.suffix]
            for part in inner:
                kind, more = self.of(part)
                marks |= more
                sort.append(kind)
            if marks & UNDECLARED:
                return 0, UNDECLARED
            kind = _number(tuple(sort))
        else:
            kind = _number(operand.key)
        self._scoped[-1].append(operand.key)
        if marks:
            self._marked[operand.key] = kind, marks
        else:
            self.known[operand.key] = kind
        return kind, marks
