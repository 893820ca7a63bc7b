"""Lowers one function: its blocks, branches and returns."""

from dataclasses import replace

from ptxtool.ir import Loc, Name, Pair, Pragma, Space, Variable, Vector, walk
from ptxtool.isa import Effect
from ptxtool.passes.analysis.flow import ControlFlowGraph, branch_targets, instructions_by_match
from ptxtool.passes.lower import abi, calls, in_flight, inline
from ptxtool.passes.lower.asm import pin
from ptxtool.passes.lower.asm_call import call_asm
from ptxtool.passes.lower.emitter import Register
from ptxtool.passes.lower.function_emitter import FunctionEmitter
from ptxtool.passes.lower.instructions import (
    LoweringChoice,
    Way,
    branch_text,
    inherits_carry,
    lower_chain,
    lower_instruction,
    needs_carry,
    predicate,
    uses_carry,
)
from ptxtool.passes.lower.metadata import Metadata
from ptxtool.passes.lower.names import global_name
from ptxtool.passes.lower.variables import linkage
from ptxtool.passes.program import BoundInstruction

_POSITIONAL = ("nounroll", "used_bytes_mask", "frequency")
"""Hints about the loop, load or block at which they stand, which LLVM may move."""
_INLINED = 500
"""The instructions in a small function: about as many as LLVM inlines for this target."""


def forbids_unrolling(directive: object) -> bool:
    """Whether a statement or a function's directive is `.pragma "nounroll"`."""
    return isinstance(directive, Pragma) and "nounroll" in directive.strings


def _stem(inst: BoundInstruction) -> str:
    """The name of an instruction's first operand, after which its values are named."""
    first = inst.operands[0] if inst.operands else None
    if isinstance(first, (Pair, Vector)):
        first = first.first if isinstance(first, Pair) else first.items[0]
    return first.name.lstrip("%") if isinstance(first, Name) else "t"


class FunctionLowering:
    """The state of one function's lowering."""

    def __init__(
        self, emitter: FunctionEmitter, metadata: Metadata, use_tables: bool, unrolls: bool
    ) -> None:
        self.choices: list[LoweringChoice] = []
        self._emitter = emitter
        self._metadata = metadata
        self._use_tables = use_tables
        self._function = function = emitter.function
        self._instructions = instructions = function.instructions
        self._graph = ControlFlowGraph(function, instructions_by_match(function), opaque_asm=True)
        self._parameters = calls.receive(emitter)
        self._targets = {
            function.labels[label]: label
            for index in sorted(self._graph.terminators)
            for label in branch_targets(function, instructions[index])
        }
        """The label of each instruction that a branch goes to."""
        self._blocks = {
            start: emitter.fresh(self._targets.get(start, "block" if start else "start"))
            for start in [*(block.start for block in self._graph.all_blocks), len(instructions)]
        }
        """The LLVM name of each block, by the index of its first instruction."""
        self._hints = self._loop_hints(unrolls)
        self._awaited = in_flight.awaited(emitter, self._graph)
        self._fenced = in_flight.fenced(emitter)
        self._groups = self._group()
        users = {inst.asm is None for inst in instructions if uses_carry(inst.match)}
        self._carry_enters_asm = len(users) == 2 or any(
            instructions[at].asm and inherits_carry(instructions[at:end])
            for at, end in self._groups.items()
        )
        starters = (instructions[at] for at in self._groups if not instructions[at].asm)
        self._carry_crosses = self._carry_enters_asm or any(
            uses_carry(inst.match) and needs_carry(inst) for inst in starters
        )
        self._first = first = next((inst.loc for inst in instructions if inst.loc), None)
        self._subprogram = first and metadata.subprogram(function.declaration.name, first)
        self._loc: Loc | None = None

    def _loop_hints(self, unrolls: bool) -> dict[int, str]:
        """The `!llvm.loop` for the branch of each latch, where `.pragma "nounroll"` applies."""
        graph, function = self._graph, self._function
        everywhere = not unrolls or any(map(forbids_unrolling, function.declaration.directives))
        loops = {
            header: self._metadata.loop_not_unrolled()
            for header in sorted(graph.loop_end)
            if everywhere or any(map(self._has_nounroll, graph.blocks[header]))
        }
        return {
            graph.blocks[latch].start: f", !llvm.loop {loop}"
            for header, loop in loops.items()
            for latch in graph.predecessors[header]
            if latch >= header
        }

    def _has_nounroll(self, index: int) -> bool:
        return any(map(forbids_unrolling, self._function.pragmas.get(index, ())))

    def _group(self) -> dict[int, int]:
        """Where each run of instructions that is lowered as one starts and ends."""
        groups, start = {}, 0
        for index, inst in enumerate(self._instructions):
            first = self._instructions[start]
            if inst.asm or first.asm:
                together = inst.asm is first.asm
            else:
                chained = uses_carry(inst.match) and uses_carry(first.match)
                together = chained and needs_carry(inst) and index not in self._blocks
            start = start if together else index
            groups[start] = index + 1
        return groups

    def text(self) -> str:
        """The function's definition."""
        emitter, function, end = self._emitter, self._function.declaration, len(self._instructions)
        self._locate(None)
        self._pragmas([each for each in function.directives if isinstance(each, Pragma)])
        if not emitter.variables.from_front_end:
            self._reserve_shared()
        emitter.leave(f"br label {self._blocks[0]}")
        for block in self._graph.all_blocks:
            self._block(block.start, block.stop)
        falls_off = end - 1 not in self._graph.terminators or self._instructions[-1].guard
        if falls_off or end in self._targets:
            emitter.begin(self._blocks[end], joins=True)
            emitter.leave(calls.return_text(emitter))
        visibility = "" if function.kernel and not function.linkage else linkage(function)
        convention = "ptx_kernel " * function.kernel
        result = abi.result_text(function, emitter.dialect)
        head = f"{result} {global_name(function.name, emitter.dialect)}({self._parameters})"
        attributes = abi.attributes(function, emitter.dialect) + self._inlining()
        scope = f" !dbg {self._subprogram}" if self._subprogram else ""
        opening = f"define {visibility}{convention}{head} {attributes}{scope} {{"
        return "\n".join([opening, *emitter.finish(), "}"])

    def _reserve_shared(self) -> None:
        """Name each static shared variable: ptxas gives it room even if no access to it is left."""
        starters = (self._instructions[at] for at in self._groups)
        statements = (each for inst in starters if inst.asm for each in walk(inst.asm.body))
        in_asm = {each for each in statements if isinstance(each, Variable)}
        addresses = [
            ("l", self._emitter.variables.pointer(each))
            for each in self._function.symbols.values()
            if isinstance(each, Variable) and each.space is Space.SHARED
            if not each.is_dynamic_shared and each not in in_asm
        ]
        if addresses:
            call_asm(self._emitter, "", [], addresses, Effect.VOLATILE)

    def _inlining(self) -> str:
        """What lets a library's small function into its callers, or keeps any out of them.

        By its own choice, LLVM puts no `null_pointer_is_valid` function into one that is not.
        """
        function, opcodes = self._function.declaration, {m.opcode for m in self._graph.by_match}
        if function.kernel:
            return ""
        if "alloca" in opcodes:  # Only a return frees what asm takes from the stack.
            return " noinline" * self._emitter.dialect.portable
        small = len(self._instructions) <= _INLINED
        return " alwaysinline" * (small and function.linkage == "visible")

    def _line_of(self, inst: BoundInstruction) -> Loc | None:
        """Old LLVMs break a call at line 0 apart, with a `.loc` between each two of its words."""
        loc = inst.loc
        if self._emitter.dialect.portable and inst.match.opcode == "call" and self._first:
            loc = loc or self._first
            return loc if loc.line else replace(loc, line=1)
        return loc

    def _locate(self, loc: Loc | None) -> None:
        if self._subprogram and (loc is not self._loc or not self._emitter.location):
            self._loc, self._emitter.location = loc, self._metadata.location(self._subprogram, loc)

    def _pragmas(self, pragmas: list[Pragma]) -> None:
        for text in (text for pragma in pragmas for text in pragma.strings):
            if not text.startswith(_POSITIONAL):
                statement = f'.pragma "{text}";'.replace("$", "$$")
                call_asm(self._emitter, statement, [], [], Effect.VOLATILE)

    def _block(self, start: int, end: int) -> None:
        emitter, index = self._emitter, start
        falls_in = start == 0 or bool(self._instructions[start - 1].guard)
        emitter.begin(self._blocks[start], joins=start in self._targets or not falls_in)
        while index < end:
            inst = self._instructions[index]
            emitter.stem = _stem(inst)
            self._locate(self._line_of(inst))
            if index in emitter.function.pragmas and not inst.asm:
                self._pragmas(emitter.function.pragmas[index])
            if index in self._graph.terminators:
                self._terminate(inst, self._blocks[end], self._hints.get(start, ""))
                return
            group = range(index, self._groups[index])
            self._pin(self._fenced, group)
            self._lower(self._instructions[index : group.stop])
            self._pin(self._awaited, group)
            index = group.stop
        emitter.leave(f"br label {self._blocks[end]}{self._hints.get(start, '')}")

    def _pin(self, registers: dict[int, list[Register]], group: range) -> None:
        if registers:
            pin(self._emitter, [each for index in group for each in registers.get(index, ())])

    def _lower(self, instructions: list[BoundInstruction]) -> None:
        if node := instructions[0].asm:
            carries = self._carry_enters_asm and any(
                uses_carry(inst.match) for inst in instructions
            )
            inline.emit(self._emitter, node, instructions, carries)
            reason = "it is written as inline asm"
            self.choices += [LoweringChoice(inst, Way.ASM, reason) for inst in instructions]
        elif uses_carry(instructions[0].match):
            self.choices += lower_chain(self._emitter, instructions, self._carry_crosses)
        else:
            self.choices.append(lower_instruction(self._emitter, instructions[0], self._use_tables))

    def _terminate(self, inst: BoundInstruction, following: str, hint: str) -> None:
        emitter, opcode = self._emitter, inst.match.opcode
        labels = branch_targets(self._function, inst)
        targets = [self._blocks[self._function.labels[label]] for label in labels]
        emitter.stem = "t"
        emitter.called.clear()
        if inst.guard:
            test = predicate(emitter, inst.guard)
            taken = targets[0] if opcode == "bra" else emitter.fresh("guarded")
            emitter.leave(branch_text(test, inst.guard, taken, following) + hint)
            if opcode != "bra":
                emitter.begin(taken, joins=False)
                emitter.conditional = True
        if opcode == "brx":
            self._switch(inst, targets, hint)
        elif opcode != "bra":
            self._return_or_exit(opcode)
        elif not inst.guard:
            emitter.leave(f"br label {targets[0]}{hint}")
        emitter.conditional = False
        if emitter.called:
            reason = "LLVM would drop the stores before it"
            self.choices.append(LoweringChoice(inst, Way.ASM, reason))
        else:
            self.choices.append(LoweringChoice(inst, Way.INSTRUCTION, ""))

    def _switch(self, inst: BoundInstruction, targets: list[str], hint: str) -> None:
        emitter = self._emitter
        index, beyond = emitter.read(inst.operands[0], "i32"), emitter.fresh("beyond")
        cases = " ".join(f"i32 {number}, label {label}" for number, label in enumerate(targets))
        emitter.leave(f"switch {index}, label {beyond} [ {cases} ]{hint}")
        emitter.begin(beyond, joins=False)
        emitter.leave("unreachable")

    def _return_or_exit(self, opcode: str) -> None:
        emitter = self._emitter
        if opcode == "ret" or (opcode == "exit" and emitter.kernel):
            emitter.leave(calls.return_text(emitter))
            return
        emitter.called.append("asm")
        call_asm(emitter, f"{opcode};", [], [], Effect.EXIT)
        emitter.leave("unreachable")
