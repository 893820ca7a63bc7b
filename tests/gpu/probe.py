"""Kernels that run many small cases on the same inputs, and hand back each case's registers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ptxtool.ir import NEWEST_VERSION, Target, Version

TARGET, VERSION = Target(90, "a"), Version(9, 0)
SCRATCH = 32768
"""Bytes of shared memory, at `%shared`, and of global memory, at `%global`, for each block."""

_KERNEL = """\
.version {version}
.target {target}
.address_size 64

.visible .entry probe(.param .u64 inputs, .param .u64 outputs, .param .u64 scratch)
{{
.shared .align 1024 .b8 tile[{scratch}];
.reg .b32 %thread, %index, %shared, %word, %row;
.reg .b64 %in, %out, %global, %offset, %address;
mov.u32 %thread, %tid.x;
mov.u32 %index, %ctaid.x;
mov.u32 %shared, tile;
ld.param.u64 %global, [scratch];
mad.wide.u32 %global, %index, {scratch}, %global;
mad.lo.u32 %index, %index, {block}, %thread;
ld.param.u64 %in, [inputs];
ld.param.u64 %out, [outputs];
mad.wide.u32 %in, %index, 8, %in;
mad.wide.u32 %out, %index, 8, %out;
{body}
ret;
}}
"""


def _unchanged(results, sources):
    return results


class Case(NamedTuple):
    """PTX that reads `%s0`... and leaves results of `widths` bits (1: a predicate) in `%d0`...

    `defined(results, sources)` blanks what the ISA leaves open. Where it gives only an error
    bound, `close(emulated, real, sources)` says which threads' results are within it.
    """

    name: str
    text: str
    widths: tuple[int, ...]
    defined: Callable = _unchanged
    close: Callable | None = None


@dataclass(eq=False)
class Probe:
    """One kernel. `sources` has an array for each of `%s0`..., with an element for each thread."""

    sources: list
    cases: list
    block: int = 128
    setup: str = ""
    scratch: int = SCRATCH
    target: Target = TARGET

    @property
    def threads(self):
        return len(self.sources[0])

    @property
    def ptx(self):
        row, lines = 8 * self.threads, []
        for i, source in enumerate(self.sources):
            bits = 1 if source.dtype == bool else 8 * source.itemsize
            lines += [_declare(f"%s{i}", bits), _load(f"%s{i}", bits, f"[%in+{i * row}]")]
        lines.append(self.setup)
        column = 0
        for case in self.cases:
            lines += ["{", *(_declare(f"%d{i}", bits) for i, bits in enumerate(case.widths))]
            lines.append(case.text)
            for i, bits in enumerate(case.widths):
                lines.append(_store(f"%d{i}", bits, f"[%out+{(column + i) * row}]"))
            lines.append("}")
            column += len(case.widths)
        return _KERNEL.format(
            version=VERSION if self.target == TARGET else NEWEST_VERSION,
            target=self.target,
            scratch=self.scratch,
            block=self.block,
            body="\n".join(lines),
        )

    def buffers(self):
        """Fresh arrays for the kernel's parameters."""
        columns = sum(len(case.widths) for case in self.cases)
        return [
            np.stack([source.astype(np.uint64) for source in self.sources]),
            np.zeros((columns, self.threads), np.uint64),
            np.zeros(self.threads // self.block * self.scratch, np.uint8),
        ]

    def results(self, outputs):
        """Each case's `[register, thread]` array, by name."""
        ends = np.cumsum([len(case.widths) for case in self.cases])
        return dict(zip([case.name for case in self.cases], np.split(outputs, ends), strict=False))


def _declare(name, bits):
    return f".reg .pred {name};" if bits == 1 else f".reg .b{bits} {name};"


def _load(name, bits, address):
    if bits == 1:
        return f"ld.global.b32 %word, {address}; setp.ne.b32 {name}, %word, 0;"
    return f"ld.global.b{bits} {name}, {address};"


def _store(name, bits, address):
    if bits == 1:
        return f"selp.b32 %word, 1, 0, {name}; st.global.b32 {address}, %word;"
    return f"st.global.b{bits} {address}, {name};"


def batches(sources, cases, size=64, **options):
    """The cases as probes small enough to assemble quickly."""
    return [Probe(sources, cases[at : at + size], **options) for at in range(0, len(cases), size)]
