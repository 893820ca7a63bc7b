"""O008: strided access."""

from collections.abc import Iterator

from ptxtool.ir import Space
from ptxtool.passes.analysis.block.values import FULL_WARP
from ptxtool.passes.lint.rule import Analyses, Finding, Severity, rule

_SECTOR = 32


@rule("O008", Severity.NOTE)
def strided_access(function: Analyses) -> Iterator[Finding]:
    """Neighbouring lanes access global memory far apart.

    Memory is fetched in sectors of 32 bytes, so a warp that uses little of each wastes bandwidth. Have
    consecutive threads take consecutive elements, if need be through shared memory.

    Example:
    ```ptx
    .reg .b32 %t;
    .reg .b64 %a;
    .global .b32 matrix[65536];
    mov.u32 %t, %tid.x;
    mov.u64 %a, matrix;
    mad.wide.u32 %a, %t, 256, %a;
    ld.global.u32 %t, [%a];
    ```

    Use instead:
    ```ptx
    .reg .b32 %t;
    .reg .b64 %a;
    .global .b32 matrix[65536];
    mov.u32 %t, %tid.x;
    mov.u64 %a, matrix;
    mad.wide.u32 %a, %t, 4, %a;
    ld.global.u32 %t, [%a];
    ```
    """
    for trace in function.survey:
        for event in trace.named("ld", "st"):
            for touch, address, size, threads in event.reaches:
                space = address.base.space if address.base else touch.space
                if space is not Space.GLOBAL or not address.table or not address.settled:
                    continue
                lanes = trace.block.members(threads & FULL_WARP)
                starts = {address.at(lane) for lane in lanes}
                sectors = len({start // _SECTOR for start in starts})
                if sectors > 4 and sectors * _SECTOR >= 4 * len(starts) * size:
                    yield Finding(
                        event.step,
                        f"a warp touches {sectors} sectors of {_SECTOR} bytes for {len(starts) * size} bytes of data",
                        "have consecutive threads access consecutive elements",
                    )
