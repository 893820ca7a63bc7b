"""An inline asm statement as ordinary statements."""

from ptxtool import ir


def guarded_body(asm: ir.InlineAsm) -> list[ir.Statement]:
    """Its statements; under a guard, behind a branch over them."""
    if asm.guard is None:
        return asm.body
    end = ir.Label("$asm.end", span=asm.span)
    unless = asm.guard.operand if isinstance(asm.guard, ir.Not) else ir.Not(asm.guard)
    return [ir.Instruction("bra", (ir.Name(end.name),), unless, *asm.span), ir.Block(asm.body), end]


def fill_placeholders(
    instruction: ir.Instruction, values: list[ir.Operand]
) -> tuple[tuple[ir.Operand, ...], ir.Operand | None]:
    """The operands and the guard, with values for placeholders. Raises `ValueError`."""

    def value(leaf: ir.Name | ir.Placeholder) -> ir.Operand:
        if isinstance(leaf, ir.Name):
            return leaf
        if leaf.index >= len(values):
            raise ValueError(f"there is no operand `{leaf}`: this asm has {len(values)}")
        found = values[leaf.index]
        if leaf.selector and isinstance(found, ir.Name):
            return ir.Name(found.name, leaf.selector)
        return found

    operands = tuple(ir.substitute(each, value) for each in instruction.operands)
    return operands, instruction.guard and ir.substitute(instruction.guard, value)
