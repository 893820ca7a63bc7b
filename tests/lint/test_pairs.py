"""Faulty kernels are caught on the marked line, and their mended twins are left alone.

In fixtures/lint/*.pairs, `== name: rule` begins a pair. A line that starts with `-` is only in the
faulty kernel and one with `+` only in the mended one; `^` puts it before the kernel. The labels are
model-made, so ptxas must accept both kernels. The emulator must finish the mended one, and
stop on the faulty one unless the pair is `static`.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ptxtool

FILES = sorted((Path(__file__).parents[2] / "fixtures" / "lint").glob("*.pairs"))
KERNEL = """\
.visible .entry NAME(.param .u64 data, .param .u32 count) .reqntid 128 {
.reg .pred %p<4>, %leader; .reg .b32 %r<4>, %t, %n, %v, %s, %own, %mirror;
.reg .f32 %f<4>; .reg .b64 %rd<2>, %base, %g;
.shared .align 128 .b8 tile[1024]; .shared .align 8 .b64 gate[2];
ld.param.u64 %base, [data]; cvta.to.global.u64 %base, %base; ld.param.u32 %n, [count];
mov.u32 %t, %tid.x; setp.eq.u32 %leader, %t, 0;
mad.wide.u32 %g, %t, 4, %base; ld.global.u32 %v, [%g];
mov.u32 %s, tile; mad.lo.u32 %own, %t, 4, %s;
sub.u32 %mirror, 127, %t; mad.lo.u32 %mirror, %mirror, 4, %s;
BODY
st.global.u32 [%g+4096], %v;
ret;
}
"""
PHRASES = {
    "INIT": "@%leader mbarrier.init.shared.b64 [gate], 1; "
    "fence.proxy.async.shared::cta; bar.sync 0;",
    "LOAD": "@%leader mbarrier.arrive.expect_tx.shared.b64 _, [gate], 512; @%leader "
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%base], 512, [gate];",
    "WAIT": "W: mbarrier.try_wait.parity.shared.b64 %p0, [gate], 0; @!%p0 bra W;",
    "FILL": "st.shared.u32 [%own], 0; st.shared.u32 [%own+512], 0; fence.proxy.async; bar.sync 0;",
    "OPERANDS": "bfe.u32 %r0, %s, 4, 14; cvt.u64.u32 %rd0, %r0; or.b64 %rd0, %rd0, 0x1000080000; "
    "mov.u32 %r3, 0; ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%base];",
    "PRODUCT": "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 "
    "{%f0, %f1, %f2, %f3}, {%r3, %r3, %r3, %r3}, %rd0, 1, 1, 1, 0;",
    "FINISH": "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
    "ALLOCATE": "setp.lt.u32 %p3, %t, 32; "
    "@%p3 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 64; "
    "bar.sync 0; ld.shared.u32 %r3, [%s];",
    "FREE": "bar.sync 0; @%p3 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r3, 64;",
}


class Pair(NamedTuple):
    name: str
    rule: str
    static: bool
    arch: str
    lines: list[str]

    def kernel(self, faulty):
        before, body = [], []
        for line in self.lines:
            place, line = (before, line[1:]) if line[0] == "^" else (body, line)
            if line[0] != "-+"[faulty]:
                place.append(re.sub(r"\b[A-Z]{4,}\b", lambda word: PHRASES[word[0]], line[1:]))
        text = "\n".join([*before, KERNEL.replace("BODY", "\n".join(body))])
        return text.replace("NAME", f"{self.name}_{'faulty' if faulty else 'mended'}")


def module(arch, *kernels):
    return "\n".join([f".version 8.8\n.target {arch}\n.address_size 64", *kernels])


def pairs(path):
    arch = "sm_100a" if path.stem == "tensor_memory" else "sm_90a"
    for text in path.read_text(encoding="utf-8").split("== ")[1:]:
        head, *lines = text.splitlines()
        name, rule, *static = re.split("[:,] ", head)
        yield Pair(name, rule, bool(static), arch, lines)


PAIRS = [pair for path in FILES for pair in pairs(path)]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)
def test_check(pair):
    assert list(map(str, ptxtool.check(module(pair.arch, pair.kernel(False))))) == []
    text = module(pair.arch, pair.kernel(True))
    found = ptxtool.check(text)
    marked = [re.search("// (fault|or here)", text.splitlines()[each.line - 1]) for each in found]
    assert {each.name for each in found} == {pair.rule}, list(map(str, found))
    assert all(marked), list(map(str, found))
    assert all(each.help for each in found)


@pytest.mark.parametrize(
    "pair", [p for p in PAIRS if p.arch == "sm_90a"], ids=lambda pair: pair.name
)
def test_the_emulator_agrees(pair):
    def run(faulty):
        data = np.arange(2048, dtype=np.uint32)
        ptxtool.run(module(pair.arch, pair.kernel(faulty)), data, 3, block=128, device="cpu")

    run(False)
    if pair.static:
        return
    with pytest.raises(ptxtool.PtxError) as caught:
        run(True)
    assert [each.code[0] for each in caught.value.diagnostics] == ["R"]
    assert caught.value.diagnostics[0].name != "not-emulated"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_ptxas_accepts_them(path, run_ptxas):
    every = list(pairs(path))
    kernels = [pair.kernel(faulty) for pair in every for faulty in (False, True)]
    done = run_ptxas(module(every[0].arch, *kernels), every[0].arch, "-O0")
    assert done.returncode == 0, done.stderr
