"""Walks one function's body: declares its names, checks each statement, and lists the steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ptxtool.diagnostics import Diagnostic, Span
from ptxtool.ir import (
    TYPES,
    Block,
    Comment,
    Function,
    InlineAsm,
    Instruction,
    Label,
    Loc,
    Name,
    Not,
    Operand,
    Placeholder,
    Pragma,
    Prototype,
    Space,
    Statement,
    TargetList,
    Variable,
    Vector,
    leaves,
    places,
    substitute,
)
from ptxtool.ir.inline import fill_placeholders, under_guard
from ptxtool.isa import Match, Mismatch, SpecialRegister
from ptxtool.isa import rules as isa_rules
from ptxtool.isa.compatibility import conversion_advice
from ptxtool.passes.program import Program, Routine, Step
from ptxtool.passes.validate.instructions import InstructionChecker, kind_of, place, plain_parts
from ptxtool.passes.validate.module import check_statement
from ptxtool.passes.validate.module.rules import DIRECTIVE
from ptxtool.passes.validate.names import Undeclared, duplicate
from ptxtool.passes.validate.parameters import check_parameter_use, is_parameter
from ptxtool.passes.validate.scopes import Declaration, Scopes

_GUARD = -1
"""The guard's index among an instruction's operands."""


class _Frame(NamedTuple):
    """An open scope. `remembered` lists the operands whose meaning ends with it."""

    statements: Iterator[Statement]
    remembered: list[int]
    asm: InlineAsm | None
    values: list[Operand]


class BodyChecker:
    """Makes a function's `Routine`, adding its errors to `found`."""

    def __init__(
        self,
        program: Program,
        function: Function,
        instructions: InstructionChecker,
        found: list[Diagnostic],
    ) -> None:
        self._routine = Routine(function)
        self._instructions = instructions
        self._found = found
        self._outer = program.symbols
        self._parts = instructions.parts
        self.scopes = Scopes(program, self._routine)
        self._undeclared = Undeclared(
            program.module, function, self.scopes, instructions.undeclared
        )
        self._frames: list[_Frame] = []
        self._labels: dict[Label, str | None] = {}
        self._loc: Loc | None = None
        self._saw_parameter = False
        self.parameter_steps: list[Step] = []
        # The parser shares equal operands, so these are keyed by identity, which is quick.
        self._kinds: dict[int, int] = {}
        self._guards: dict[int, Name | Not] = {}
        self._sorts: dict[object, int] = {}
        self._keep_alive: list[object] = []

    def run(self) -> Routine:
        """Check the whole body."""
        function = self._routine.function
        self.open_scope()
        for parameter in (*function.results, *function.parameters):
            if not self.scopes.clash(parameter):
                self.scopes.declare(parameter)
        self.feed(function.body or [])
        self.close_scope()
        return self._routine

    def open_scope(self) -> None:
        """Begin a scope, for `feed` to fill."""
        self.scopes.enter()
        self._frames.append(_Frame(iter(()), [], None, []))

    def close_scope(self) -> None:
        """End the innermost scope."""
        for key in self._frames.pop().remembered:
            self._kinds.pop(key, None)
            self._guards.pop(key, None)
        self.scopes.leave()

    def feed(self, body: list[Statement]) -> None:
        """Check further statements of the innermost scope."""
        frames, depth = self._frames, len(self._frames)
        self._fill(body, None, [])
        while (opened := self._advance(frames[-1])) or len(frames) > depth:
            if not opened:
                self.close_scope()

    def announce(self, label: Label) -> None:
        """Bring a label into reach ahead of its line."""
        self._labels[label] = self.declare(label)

    def _fill(self, body: list[Statement], asm: InlineAsm | None, values: list[Operand]) -> None:
        """Give the innermost scope its statements, and its labels if they hide no variable."""
        self._frames[-1] = _Frame(iter(body), self._frames[-1].remembered, asm, values)
        for label in [each for each in body if type(each) is Label and each not in self._labels]:
            if isinstance(self.scopes.lookup(label.name), Label | None):
                self.announce(label)

    def _advance(self, frame: _Frame) -> bool:
        """Check statements until one opens a scope (true) or the scope ends."""
        kinds, guards, settled = self._kinds, self._guards, self._instructions.settled
        add, learn = self._routine.steps.append, self._learn
        for statement in frame.statements:
            if not isinstance(statement, Instruction):
                if self._statement(statement, frame):
                    return True
                continue
            operands, guard = statement.operands, statement.guard
            try:
                key: list[object] = [statement.spelling]
                for each in operands:
                    key.append(kinds.get(id(each)) or learn(each))
                match = settled[tuple(key)]
                bound = None if guard is None else guards.get(id(guard)) or self._learn_guard(guard)
            except KeyError:
                self._instruction(statement, frame)
            else:
                add(Step(statement, match, operands, bound, self._loc, frame.asm))
        return False

    def _learn(self, operand: Operand) -> int | None:
        """The kind of a new operand that is a constant, a plain register or an address in one.

        Compilers give nearly every result a new register, so this is on the hot path.
        """
        key = id(operand)
        parts = self._parts.get(key) or self._parts.setdefault(key, plain_parts(operand))
        name, stem, number, sort, _ = parts
        if name:
            whole = self.scopes.plain.get(stem)
            if whole is None or number >= (whole.count or 0) or name in self._outer:
                return None
            self._routine.symbols[name] = whole
            sort = (whole, sort) if sort else whole
        elif sort is None:
            return self._learn_other(operand)
        kind = self._sorts.get(sort) or self._sorts.setdefault(
            sort, kind_of(operand, self.scopes.lookup)
        )
        self._kinds[key] = kind
        return kind

    def _learn_other(self, operand: Operand) -> int | None:
        """The kind of a label, or of a vector of what `_learn` takes."""
        sort: object = Label
        if type(operand) is Vector:
            sort = kinds = tuple([self._kinds.get(id(e)) or self._learn(e) for e in operand.items])
            if None in kinds:
                return None
        else:
            binding = self.scopes.peek(operand.name) if type(operand) is Name else None
            if not binding or type(binding.symbol) is not Label or binding.unique != str(operand):
                return None
        if sort not in self._sorts:
            self._sorts[sort] = kind_of(operand, self.scopes.lookup)
        return self._sorts[sort]

    def _learn_guard(self, guard: Operand) -> Name | Not:
        """A guard on a plain predicate register; raises `KeyError` for any other."""
        name = guard.operand if isinstance(guard, Not) else guard
        if isinstance(guard, Name | Not) and type(name) is Name and self._learn(name):
            symbol = self._routine.symbols.get(name.name)
            if isinstance(symbol, Variable) and symbol.type.name == "pred":
                self._guards[id(guard)] = guard
                return guard
        raise KeyError(guard)

    def _statement(self, statement: Statement, frame: _Frame) -> bool:
        """Anything but an instruction; true if it opens a scope."""
        here = len(self._routine.steps)
        match statement:
            case Label():
                known = statement in self._labels
                if unique := self._labels[statement] if known else self.declare(statement):
                    self._routine.labels[unique] = here
            case Block(body):
                self.open_scope()
                self._fill(body, frame.asm, frame.values)
                return True
            case InlineAsm():
                self._inline_asm(statement)
                return True
            case Variable() | Prototype() | Function():
                self.declare(statement)
            case TargetList():
                self._target_list(statement)
            case Loc():
                self._loc = statement
            case Pragma():
                self._routine.pragmas.setdefault(here, []).append(statement)
        if not isinstance(statement, Label | Comment):
            checker = self._instructions
            self._found += check_statement(statement, checker.version, checker.target)
        return False

    def declare(self, declared: Declaration) -> str | None:
        """Add a name to the innermost scope; gives its unique spelling unless it is a duplicate."""
        if first := self.scopes.clash(declared):
            self._found.append(duplicate(declared, first))
            return None
        if self._kinds and self.scopes.hides(declared):
            self._forget()
        return self.scopes.declare(declared)

    def _forget(self) -> None:
        self._kinds.clear()
        self._guards.clear()

    def _target_list(self, statement: TargetList) -> None:
        targets = []
        for name in statement.targets:
            binding = self.scopes.use(name)
            if binding is None:
                self._report_undeclared(name, statement.span, not statement.calls)
            elif not isinstance(binding.symbol, Function if statement.calls else Label):
                message = f"`{name}` is not a {'function' if statement.calls else 'label'}"
                self._found.append(Diagnostic(isa_rules.OPERAND_KIND, statement.span, message))
            targets.append(binding.unique if binding else name)
        self.declare(replace(statement, targets=tuple(targets)))

    def _inline_asm(self, asm: InlineAsm) -> None:
        """Open the statement's scope, where `$0` is one more name for its operand's register."""
        outer = [self.scopes.use(o.value.name) for o in asm.operands if isinstance(o.value, Name)]
        operands = [each._replace(value=self._renamed(each.value)) for each in asm.operands]
        guard = asm.guard and self._renamed(asm.guard)
        assert guard is None or isinstance(guard, Name | Not)
        values, bindings = [], iter(outer)
        self.open_scope()
        for index, operand in enumerate(asm.operands):
            value = operand.value
            if isinstance(value, Name) and (binding := next(bindings)):
                value = Name(f"${index}", value.selector)
                self.scopes.alias(value.name, binding)
            values.append(value)
        body = under_guard(asm, asm.body, "$asm.end")  # No label in PTX can have this name.
        self._fill(body, replace(asm, operands=operands, guard=guard), values)

    def _renamed(self, operand: Operand) -> Operand:
        def unique(leaf: Name | Placeholder) -> Operand:
            binding = self.scopes.use(leaf.name) if isinstance(leaf, Name) else None
            return Name(binding.unique, leaf.selector) if binding else leaf

        return substitute(operand, unique)

    def _instruction(self, instruction: Instruction, frame: _Frame) -> None:
        """The slow path: an instruction with something in it that has not been seen before."""
        written = instruction.operands
        guard: Operand | None = instruction.guard
        if frame.asm:
            try:
                written, guard = filled = fill_placeholders(instruction, frame.values, strict=True)
            except ValueError as error:
                self._found.append(Diagnostic(isa_rules.OPERAND_KIND, instruction.span, str(error)))
                self._routine.complete = False
                return
            self._keep_alive.append(filled)
        kinds, operands = [], written
        self._saw_parameter = False
        for index, operand in enumerate(written):
            kind = self._kinds.get(id(operand))
            if kind is None:
                kind, renamed = self._bind(operand, instruction, index)
                if renamed is not operand:
                    operands = (*operands[:index], renamed, *operands[index + 1 :])
            kinds.append(kind)
        bound = None
        if guard:
            bound = self._guards.get(id(guard)) or self._guard(guard, instruction)
        result: Match | list[Diagnostic] | None = []
        if None not in kinds:
            key, checker = (instruction.spelling, *kinds), self._instructions
            result = checker.settled.get(key)
            result = result or checker.check(key, instruction, written, self.scopes.lookup)
        if self._saw_parameter and isinstance(result, Match):
            try:
                function = self._routine.function
                check_parameter_use(instruction, result, function, self.scopes.lookup)
            except Mismatch as mismatch:
                result = [place(mismatch, instruction)]
        if isinstance(result, Match) and (bound or not guard):
            step = Step(instruction, result, operands, bound, self._loc, frame.asm)
            self._routine.steps.append(step)
            if self._saw_parameter:
                self.parameter_steps.append(step)
        else:
            self._found += result if isinstance(result, list) else []
            self._routine.complete = False

    def _bind(
        self, operand: Operand, instruction: Instruction, index: int
    ) -> tuple[int | None, Operand]:
        """An operand's kind, unless it has an undeclared name, and its unique spelling."""
        depth, plain, declared, memorable = 1, True, True, True
        for leaf in (operand,) if type(operand) is Name else leaves(operand):
            name = leaf.name if isinstance(leaf, Name) else str(leaf)
            binding = self.scopes.use(name)
            if binding is None:
                label = instruction.spelling.startswith("bra") and index != _GUARD
                self._report_undeclared(name, _span(instruction, index, name), label)
                declared = False
                continue
            symbol, shortfalls = binding.symbol, self._instructions.shortfalls
            if isinstance(symbol, SpecialRegister) and not shortfalls.allow(symbol.needs):
                shortfalls.add(name, symbol.needs, _span(instruction, index, name))
                memorable = False
            elif isinstance(symbol, SpecialRegister) and name.startswith("%perctamemory"):
                self._require_block_memory(name, _span(instruction, index, name))
                memorable = False
            elif is_parameter(symbol):
                self._saw_parameter, memorable = True, False
            depth, plain = max(depth, binding.depth), plain and binding.unique == name
        if not declared:
            return None, operand
        kind = kind_of(operand, self.scopes.lookup)
        if not plain:
            return kind, self._renamed(operand)
        if memorable:
            self._kinds[id(operand)] = kind
            self._frames[depth - 1].remembered.append(id(operand))
        return kind, operand

    def _require_block_memory(self, name: str, span: Span) -> None:
        """A kernel may ask about its per-block memory only if it reserves some."""
        function = self._routine.function
        if function.kernel and function.tuning("minperctamemory") is None:
            message = f"a kernel that reads `{name}` needs the directive `.minperctamemory`"
            self._found.append(Diagnostic(DIRECTIVE, span, message))

    def _guard(self, guard: Operand, instruction: Instruction) -> Name | Not | None:
        kind, bound = self._bind(guard, instruction, _GUARD)
        if kind is None:
            return None
        name = guard.operand if isinstance(guard, Not) else guard
        symbol = self.scopes.lookup(name.name) if isinstance(name, Name) else None
        declared = symbol.type if isinstance(symbol, Variable | SpecialRegister) else None
        if declared != TYPES["pred"] or not isinstance(bound, Name | Not):
            register = isinstance(symbol, Variable) and symbol.space is Space.REG
            help = (
                conversion_advice(TYPES["pred"], declared, name) if declared and register else None
            )
            message = f"a guard must be a `.pred` register, and `{name}` is not"
            span = places.guard_span(instruction)
            self._found.append(Diagnostic(isa_rules.OPERAND_TYPE, span, message, help))
            return None
        if id(guard) in self._kinds:
            self._guards[id(guard)] = bound
        return bound

    def _report_undeclared(self, name: str, span: Span, label: bool) -> None:
        if name not in self._undeclared.reported:
            self._found.append(self._undeclared.report(name, span, label))


def _span(instruction: Instruction, index: int, name: str) -> Span:
    if index == _GUARD:
        return places.guard_span(instruction)
    return places.operand_span(instruction, index, name)
