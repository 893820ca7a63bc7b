"""A005: write to read only."""

from collections.abc import Iterator

from ptxtool.ir import Space
from ptxtool.passes.analysis.addresses import Access
from ptxtool.passes.analysis.definitions import names_in
from ptxtool.passes.lint.rule import Analyses, Finding, Severity, rule


@rule("A005", Severity.WARNING)
def write_to_read_only(function: Analyses) -> Iterator[Finding]:
    """A write to memory that is read-only.

    The constant space and a kernel's parameters cannot be written, not even through a generic address.
    Memory that `ld.global.nc` reads must not change while the kernel runs.

    Example:
    ```ptx
    .reg .b64 %a;
    .const .b32 limit;
    cvta.const.u64 %a, limit;
    st.u32 [%a], 1;
    ```

    Use instead:
    ```ptx
    .reg .b64 %a;
    .global .b32 limit;
    cvta.global.u64 %a, limit;
    st.u32 [%a], 1;
    ```
    """
    writes = [each for each in function.accesses if each.touch.writes]
    for step, _, touch, (origin, _, _), _ in writes:
        if not origin or not origin.made or touch.space not in (Space.GENERIC, origin.space):
            continue
        if origin.space in (Space.CONST, Space.PARAM) and "isspacep" not in function.names:
            constant = origin.space is Space.CONST
            yield Finding(
                step,
                f"this writes to {'constant memory' if constant else 'a kernel parameter'}, which is read-only",
                "declare the variable `.global`"
                if constant
                else "copy the parameter to `.local` memory first",
                (origin.made, "the address is made here"),
            )
    if ".nc" in function.names:
        yield from _incoherent(function)


def _incoherent(function: Analyses) -> Iterator[Finding]:
    """A compiler's `__ldg` of what the thread itself then replaces is let pass: it reads first."""
    accesses = function.addresses.accesses
    loads = {_location(function, a): a for a in accesses if "nc" in a.step.match.flags}
    for access in accesses:
        load = access.touch.writes and loads.get(_location(function, access))
        if load and (access.at < load.at or not function.whole.compiled):
            blocks = sorted(function.flow.block_of[each.at] for each in (access, load))
            if function.flow.dominates(*blocks):
                first, second = sorted((access, load), key=lambda each: each.at)
                yield Finding(
                    second.step,
                    "this memory is both written and read with `.nc`, which is for read-only data",
                    "drop `.nc` from the load",
                    (first.step, "it is read here" if first is load else "it is written here"),
                )


def _location(function: Analyses, access: Access) -> object:
    """Something that is equal for accesses to one address."""
    origin, offset, stride = access.place
    if origin and not stride and (origin.variable or origin.parameter):
        return origin.variable or origin.parameter, offset + access.displacement
    name = names_in(access.step.operands[access.touch.position])[0]
    return name, *function.definitions.reaching(name, access.at)[:4], access.displacement
