"""What may be done with a `.param` variable, which depends on whose it is."""

from __future__ import annotations

from typing import TypeGuard

from ptxtool.ir import Address, Element, Function, Instruction, Name, Variable
from ptxtool.isa import Lookup, Match, Mismatch, Role
from ptxtool.passes.validate import rules

_READS, _WRITES = (Role.IN, Role.INOUT), (Role.OUT, Role.INOUT)


def is_parameter(symbol: object) -> TypeGuard[Variable]:
    """Whether a name stands for a `.param` variable."""
    return type(symbol) is Variable and symbol.space == "param"


def check_parameter_use(
    instruction: Instruction, match: Match, function: Function, lookup: Lookup
) -> None:
    """Raise `Mismatch` for an access that the parameter does not allow."""
    for index, operand in enumerate(() if match.name == "call" else instruction.operands):
        name = operand.base if type(operand) is Address or type(operand) is Element else operand
        symbol = lookup(name.name) if type(name) is Name else None
        if not is_parameter(symbol):
            continue
        if complaint := _complaint(instruction, match, match.slots[index].access, symbol, function):
            rule = rules.PARAMETER_ACCESS
            raise Mismatch(rule, *complaint, operand=index, part=name, declared=symbol)


def _complaint(
    instruction: Instruction, match: Match, access: Role, variable: Variable, function: Function
) -> tuple[str, str] | None:
    name = f"`{variable.name}`"
    if variable in function.parameters:
        if access in _WRITES:
            return f"{name} is an input, which cannot be written", "copy it to a register"
        if "param::func" in match.flags and function.kernel and access:
            return f"{name} is a kernel's parameter", "use `.param` or `.param::entry`"
    elif variable in function.results:
        if access in _READS:
            return f"{name} is a result, which cannot be read", "keep its value in a register"
    elif not access:
        return f"{name} is passed in a call, and has no address", "copy it to `.local` memory"
    elif instruction.guard:
        return f"an access to {name} cannot have a guard", "guard the `call`, or branch around it"
    elif "param::entry" in match.flags:
        return f"{name} is not a kernel's parameter", "use `.param` or `.param::func`"
    return None
