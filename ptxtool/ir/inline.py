"""An inline asm statement as ordinary statements."""

from collections.abc import Sequence

from ptxtool.ir.nodes import Block, InlineAsm, Instruction, Label, Statement, negated
from ptxtool.ir.operands import Name, Operand, Placeholder, substitute


def under_guard(asm: InlineAsm, body: list[Statement], label: str) -> list[Statement]:
    """The statements of its body; if it has a guard, behind a branch over them to `label`."""
    if asm.guard is None:
        return body
    skip = Instruction("bra", (Name(label),), negated(asm.guard), *asm.span)
    return [skip, Block(body), Label(label, span=asm.span)]


def fill_placeholders(
    instruction: Instruction, values: Sequence[Operand], strict: bool
) -> tuple[tuple[Operand, ...], Operand | None]:
    """The operands and the guard, with values for placeholders.

    Raises `ValueError` for a value that cannot stand in its place and, if `strict`, for a
    placeholder that has none.
    """

    def value(leaf: Name | Placeholder) -> Operand:
        if isinstance(leaf, Name):
            return leaf
        if leaf.index >= len(values):
            if strict:
                raise ValueError(f"there is no operand `{leaf}`: this asm has {len(values)}")
            return leaf
        found = values[leaf.index]
        if leaf.selector and isinstance(found, Name):
            return Name(found.name, leaf.selector)
        return found

    operands = tuple(substitute(each, value) for each in instruction.operands)
    return operands, instruction.guard and substitute(instruction.guard, value)
