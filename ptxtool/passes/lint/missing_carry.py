"""D002: missing carry."""

from collections.abc import Iterator

from ptxtool.isa import Effect
from ptxtool.passes.lint.rule import Analyses, Finding, Severity, rule


@rule("D002", Severity.WARNING)
def missing_carry(function: Analyses) -> Iterator[Finding]:
    """The carry flag is used where no instruction has set it.

    `addc`, `subc` and `madc` take the carry of the last instruction with `.cc`. The flag has no initial
    value, and does not survive a call.

    Example:
    ```ptx
    .reg .b32 %low, %high;
    mov.b64 {%low, %high}, %clock64;
    add.u32 %low, %low, 1;
    addc.u32 %high, %high, 0;
    ```

    Use instead:
    ```ptx
    .reg .b32 %low, %high;
    mov.b64 {%low, %high}, %clock64;
    add.cc.u32 %low, %low, 1;
    addc.u32 %high, %high, 0;
    ```
    """
    producers = {
        at for at, step in enumerate(function.steps) if Effect.CARRY_OUT in step.match.effects
    }
    calls = {at for at, _ in function.instructions("call")}
    # Inline asm that is compiled without optimisation hands the flag from function to function.
    if function.whole.compiled and (calls or not function.function.kernel):
        return
    for index, step in function.instructions("*carry"):
        if miss := function.paths.miss(index, producers, calls):
            lost = miss.skip and miss.skip.match.name == "call"
            yield Finding(
                step,
                f"`{step.match.name}` uses the carry flag, which may not have been set",
                "add `.cc` to the instruction for the word below, and let it always run",
                (miss.skip, "a call loses the flag" if lost else "the `.cc` can be missed here"),
            )
