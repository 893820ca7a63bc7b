"""What a function's text says about where its values go, for questions that a run cannot answer.

Model. Values are followed from each write to the reads that it reaches on any path.
They are not followed through memory, so a store, like a branch, is where a value ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from ptxtool.ir import Name, Space, Variable
from ptxtool.isa import Effect, Match
from ptxtool.passes.analysis.budgets import OverBudget
from ptxtool.passes.analysis.definitions import Definitions, stores_parameter
from ptxtool.passes.analysis.flow import ControlFlowGraph
from ptxtool.passes.program import BoundInstruction

_OUTWARD = (
    Effect.READS | Effect.WRITES | Effect.BRANCH | Effect.CALL | Effect.EXIT | Effect.BLOCK_BARRIER
)
_OFFSETS = {"add": (1, 2), "sub": (1,), "or": (1, 2), "mad": (3,), "cvt": (1,), "cvta": (1,)}
"""For instructions that move an address within its variable, the operands that may hold it."""


def consumes(match: Match) -> bool:
    """Whether an instruction's operands have an effect beyond registers."""
    return bool(match.effects & _OUTWARD)


class Dataflow:
    """Instructions are given by their index in the function."""

    def __init__(self, graph: ControlFlowGraph) -> None:
        self._graph = graph
        self._function = graph.function
        self._instructions = graph.function.instructions
        self._readers: dict[tuple[int, str], list[int]] = {}
        self._polls: dict[int, bool] = {}

    @cached_property
    def definitions(self) -> Definitions:
        """What each instruction reads and writes."""
        return Definitions(self._graph, lambda budget: None)

    def readers(self, index: int, name: str) -> list[int]:
        """The instructions that may read what one writes to a register."""
        if (index, name) not in self._readers:
            definitions = self.definitions
            self._readers[index, name] = [
                reader
                for reader in definitions.readers.get(name, ())
                if index in (definitions.reaching(name, reader) or [index])
            ]
        return self._readers[index, name]

    def dependants(self, index: int, names: Iterable[str] | None = None) -> set[int]:
        """The instructions that read some or all of one's results, or what comes of them."""
        writes, found = self.definitions.writes, set[int]()
        pending = [(index, name) for name in (writes[index] if names is None else names)]
        while pending:
            for reader in set(self.readers(*pending.pop())) - found:
                found.add(reader)
                if not self._instructions[reader].match.effects & (Effect.READS | Effect.WRITES):
                    pending += [(reader, name) for name in writes[reader]]
        return found

    def is_used(self, index: int) -> bool:
        """Whether anything reads an instruction's result."""
        return any(self.readers(index, name) for name in self.definitions.writes[index])

    def is_dead(self, index: int) -> bool:
        """Whether an instruction's result can have no effect beyond registers, on any path."""
        return not any(consumes(self._instructions[each].match) for each in self.dependants(index))

    def polls(self, index: int) -> bool:
        """Whether a load's result decides if a loop repeats it. One that is returned may."""
        if index not in self._polls:
            users = self.dependants(index)
            self._polls[index] = any(self._repeats(index, user) for user in users)
        return self._polls[index]

    def _repeats(self, load: int, user: int) -> bool:
        graph = self._graph
        if stores_parameter(self._instructions[user].match):
            return not self._function.declaration.kernel
        if user not in graph.terminators:
            return False
        block = graph.block_of[user]
        return any(
            header <= graph.block_of[load] <= last
            and header <= block <= last
            and not all(header <= each <= last for each in graph.successors[block])
            for header, last in graph.loop_end.items()
        )

    def can_end(self, index: int) -> bool:
        """Whether any path leads from an instruction out of the function, or into a call."""
        return index == len(self._instructions) or self._graph.block_of[index] in self._ending

    @cached_property
    def _ending(self) -> set[int]:
        graph = self._graph
        calls = graph.instructions_that(lambda match: match.effects & Effect.CALL)
        found = {graph.exit, *(graph.block_of[index] for index in calls)} - {-1}
        pending = list(found)
        while pending:
            pending += (fresh := set(graph.predecessors[pending.pop()]) - found)
            found |= fresh
        return found

    @cached_property
    def unset(self) -> list[str]:
        """The registers that some path reads before it writes them, but for those of calls."""
        try:
            names = self.definitions.live_on_entry
        except OverBudget:
            return []
        declaration, symbols = self._function.declaration, self._function.symbols
        calls = self._graph.instructions_that(lambda match: match.effects & Effect.CALL)
        results = {name for index in calls for name in self.definitions.writes[index]}
        return sorted(n for n in names - results if symbols[n] not in declaration.parameters)

    def variable_behind(self, name: str) -> Variable | None:
        """The shared or local variable that a name surely is, or holds an offset from."""
        origins = self._origins.get(name, ())
        return next(iter(origins)) if len(origins) == 1 else None

    def differences(self) -> Iterator[set[Variable]]:
        """For each `sub` or `xor` of addresses in different variables, those variables."""
        for index in self._graph.instructions_that(lambda match: match.opcode in ("sub", "xor")):
            first, second = (
                {each for name in operand.names for each in self._origins.get(name, ()) if each}
                for operand in self._instructions[index].operands[1:]
            )
            if first and second and first != second:
                yield first | second

    @cached_property
    def _origins(self) -> dict[str, set[Variable | None]]:
        """The variables whose addresses can reach each name, with `None` for anything else."""
        found: dict[str, set[Variable | None]] = {
            name: {each}
            for name, each in self._function.symbols.items()
            if isinstance(each, Variable) and each.space in (Space.SHARED, Space.LOCAL)
        }
        self._spread(found, list(found))
        # A register that some write fills with no address of a variable may point anywhere.
        mixed = [
            name
            for name in found
            for index in self.definitions.writers.get(name, ())
            if not self._derives(self._instructions[index], found)
        ]
        for name in mixed:
            found[name].add(None)
        self._spread(found, mixed)
        return found

    def _spread(self, origins: dict[str, set[Variable | None]], pending: list[str]) -> None:
        while pending:
            name = pending.pop()
            for index in self.definitions.readers.get(name, ()):
                if consumes(self._instructions[index].match):
                    continue
                for result in self.definitions.writes[index]:
                    if not origins[name] <= origins.setdefault(result, set()):
                        origins[result] |= origins[name]
                        pending.append(result)

    def _derives(self, inst: BoundInstruction, origins: dict[str, set[Variable | None]]) -> bool:
        """Whether an instruction's result is an address in the variable of one of its operands."""
        operands, name = inst.operands, inst.match.opcode
        held = [at for at, each in enumerate(operands) if at and origins.keys() & each.names]
        if name == "mov":
            return isinstance(operands[0], Name) and len(operands[1].names) == len(held) == 1
        if name == "selp":
            return held[:2] == [1, 2]
        return len(held) == 1 and held[0] in _OFFSETS.get(name, ())
