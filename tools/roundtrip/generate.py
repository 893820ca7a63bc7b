"""Seeded random kernels whose results PTX defines, but for the payloads of NaNs.

Floats reach integers only through conversions and comparisons, and no kernel has both a multiply
and an add that may be fused.
"""

import re
from random import Random

THREADS = 64
POOLS = {"r": "b32", "l": "b64", "h": "b16", "f": "f32", "d": "f64", "e": "f16", "x": "f16x2"}
"""Each kind of register, by its letter in the patterns below; `p` is a predicate."""
POOL_SIZE = 3
ROW = 8 * POOL_SIZE * len(POOLS) + 8
"""The bytes of one thread's input, and of its output: eight for each register, and predicates."""

EDGES = {
    kind: [int(word, 16) for word in words.split()]
    for kind, words in {
        "r": """0 1 2 3 7 8 f 10 1f 20 21 3f 40 ff 100 7fff 8000 ffff 1000000 12345678 7fffffff
            80000000 80000001 fffffffe ffffffff""",
        "l": """0 1 2 3f 40 80000000 ffffffff 100000000 20000000000001 7fffffffffffffff
            8000000000000000 ffffffffffffffff""",
        "h": "0 1 2 f 10 7f 80 ff 100 7fff 8000 ffff",
        "f": """0 1 7fffff 800000 3f000000 3f800000 3fc00000 40000000 40200000 3eaaaaab 477ff000
            4f000000 4f800000 5f000000 7f7fffff 7f800000 7fc00000""",
        "d": """0 1 10000000000000 3690000000000000 3fd5555555555555 3fe0000000000000
            3ff0000000000000 3ff8000000000000 4000000000000000 4004000000000000 41e0000000000000
            43e0000000000000 7fefffffffffffff 7ff0000000000000 7ff8000000000000""",
        "e": "0 1 3ff 400 3800 3c00 3e00 4000 7bff 7c00 7e00",
    }.items()
}

_INTEGER = """
(add|sub|mul.lo|mul.hi|min|max|div|rem).(s|u)W I, i, i
mad.(lo|hi).(s|u)W I, i, i, i
sad.(s|u)W I, i, i, i
(and|or|xor).bW I, i, i
(not|cnot).bW I, i
(abs|neg).sW I, i
(shl.b|shr.u|shr.s)W I, i, r
mov.bW I, i
selp.bW I, i, i, P
slct.bW.s32 I, i, i, r
setp.(eq|ne|lt|le|gt|ge).(s|u)W P, i, i
setp.(lo|ls|hi|hs).(and|or|xor).uW %p0|%p1, i, i, (!|)P
set.(eq|lt|ge).(u32|s32).(s|u)W R, i, i
cvt.(s8|u8|s16|u16|s32|u32).(s|u)W R, I
cvt.(s|u)W.(s8|u8|s16|u16|s32|u32|s64|u64) I, L
cvt.(rn|rz|rm|rp).f32.(s|u)W F, I
cvt.(rn|rz|rm|rp).f64.(s|u)W D, I
cvt.rn.f16.(s|u)W E, I
cvt.(rni|rzi|rmi|rpi)(.ftz|).(s|u)W.f32 I, F
cvt.(rni|rzi|rmi|rpi).(s|u)W.f64 I, D
"""
_FLOAT = """
(add|sub|mul|div).(rn|rn|rz|rm|rp)Z.fW I, i, i
FUSABLEZ.fW I, i, i
(fma|mad).(rn|rn|rz|rm|rp)Z.fW I, i, i, i
(sqrt|rcp).(rn|rn|rz|rm|rp)Z.fW I, i
(min|max)Z.fW I, i, i
(abs|neg)Z.fW I, i
mov.fW I, i
selp.fW I, i, i, P
setp.(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)Z.fW P, i, i
setp.(lt|gt|le|geu).fW %q, %i1, %i2; selp.fW I, %i1, %i2, %q
set.(lt|neu).f32.fW F, i, i
testp.(finite|infinite|number|normal|subnormal).fW P, I
cvt.(rni|rzi|rmi|rpi)Z.fW.fW I, I
cvt.sat.fW.fW I, I
setp.num.fW %q, %i0, %i0; @%q copysign.fW I, %i0, i
"""
_OTHER = """
(and|or|xor).pred P, P, P
not.pred P, P
mul.wide.(s|u)32 L, r, r
mad.wide.(s|u)16 R, h, h, r
mad.wide.(s|u)32 L, r, r, l
mul24.(lo|hi).(s|u)32 R, r, r
(add|sub).sat.s32 R, r, r
(min|max).relu.s32 R, r, r
(add|min|max).(s|u)16x2 R, R, R
(popc|clz).b32 R, r
(popc|clz).b64 R, l
brev.b32 R, r
bfind(.shiftamt|).(s|u)32 R, r
bfe.(s|u)32 R, r, (0|5|24|31|40), (0|1|8|27|32)
bfe.(s|u)64 L, l, (0|5|40|63), (0|1|24|64)
bfi.b32 R, r, r, (0|8|30), (0|8|32)
bfi.b64 L, l, l, (8|32), 32
shf.(l|r).(wrap|clamp).b32 R, r, r, r
prmt.b32(|.f4e|.b4e|.rc8) R, r, r, r
prmt.b32.(ecl|ecr|rc16) R, r, 0, r
lop3.b32 R, r, r, r, (0x96|0xE8|0x1B)
bmsk.(wrap|clamp).b32 R, r, r
szext.(wrap|clamp).(s|u)32 R, r, r
dp4a.(s|u)32.(s|u)32 R, R, R, R
cvt.sat.(s8|u8|s16|u16|u32).s32 R, R
mov.b64 L, {R, R}
mov.b64 {%r0, %r2}, L
mov.b64 L, {H, H, H, H}
mov.b32 {%h1, %h0}, R
mov.b32 (F|X), R
mov.b64 D, L
mov.u32 R, (%tid.x|%laneid|%ntid.x|%lanemask_lt)
(add|sub).cc.u32 R, r, r; (addc|subc).cc.u32 R, r, r; (addc|subc).u32 R, r, r
add.cc.u64 L, l, l; xor.b32 R, r, r; @P addc.cc.u64 L, l, l; addc.u32 R, r, 0
mad.lo.cc.u32 R, r, r, r; madc.hi.u32 R, r, r, r
(min|max)(.ftz|).NaN.f32 F, f, f
(add|sub).rn(.ftz|).sat.f32 F, f, f
(ex2|lg2|sin|rsqrt|rcp|sqrt).approx(.ftz|).f32 F, f
div.(approx|full).f32 F, f, f
slct.b32.f32 R, r, r, f
cvt.(rn|rz|rm|rp)(.ftz|).f32.f64 F, D
cvt.f64.f32 D, F
cvt.(rn|rz).f16.f32 E, F
cvt.rn.f16.f64 E, D
cvt.f32.f16 F, E
cvt.(rni|rzi|rmi|rpi).f16.f16 E, E
cvt.rn(.relu|).f16x2.f32 X, f, f
cvt.rn.bf16.f32 %b, F; cvt.f32.bf16 F, %b
(add.rn|sub.rn|mul.rn|min|max|min.NaN)(|.ftz).f16 E, E, E
(add.rn|sub.rn|mul.rn|min|max.NaN).f16x2 X, X, X
fma.rn(|.sat|.relu).f16x2 X, X, X, X
(abs|neg).f16 E, E
setp.(lt|equ|ne).f16 P, E, E
setp.(lt|equ|ne).f16x2 %p2|%p0, X, X
CALL
"""
_CALL = """{ .param .align 8 .b8 a[12]; .param .b32 v; st.param.b64 [a], l; st.param.b32 [a+8], r;
call (v), mix, (a); ld.param.b32 R, [v]; }"""
_MEMORY = """
st(SPACE).(b8|b16|b32) [AT+(0|4|8)], R
st(SPACE).b8 [AT+(1|3|6)], H
st(SPACE).b64 [AT+(0|8)], l
st(SPACE).v2.b32 [AT+(0|8)], {R, r}
ld(SPACE).(s8|u8|s16|u16|s32|u32) (R|L), [AT+(0|4|8)]
ld(SPACE).b64 (L|D), [AT+(0|8)]
ld(SPACE).v2.(s8|u8|u16) {%h0, %h2}, [AT+(0|4)]
ld(SPACE).v4.b32 {%r0, %r1, _, %r2}, [AT]
"""
_ATOMIC = """
atom(SPACE).(add.u32|min.s32|max.u32|inc.u32|dec.u32|xor.b32|exch.b32) R, [AT+(0|4)], r
atom(|.acq_rel.cta)(SPACE).cas.b32 R, [AT+4], r, r
ld.(volatile|relaxed.gpu|acquire.cta)(SPACE).u32 R, [AT+(0|4)]
st.(volatile|relaxed.gpu|release.sys)(SPACE).u32 [AT+(0|4)], r
"""
_COLLECTIVE = """
vote.sync.(all|any|uni).pred P, (!|)P, MASK
vote.sync.ballot.b32 R, P, MASK
redux.sync.(add.s32|min.u32|max.s32|xor.b32) R, R, MASK
match.any.sync.b32 R, R, MASK
bfind.u32 %t, MASK; shfl.sync.idx.b32 R, R, %t, 31, MASK
"""
_UNIFORM = """
shfl.sync.(up|down|bfly|idx).b32 R|P, R, r, (31|0|0x181F), -1
bar.sync 0; ld.shared.b32 R, [%neighbour+(0|4)]; bar.sync 0
bar.red.popc.u32 R, 1, P
"""
_SPACES = {"": "%generic", ".global": "%global", ".shared": "%shared", ".local": "%local"}

MODULE = """\
.version 8.0
.target sm_90
.address_size 64
.shared .align 16 .b8 common[1024];
.func (.param .b32 out) mix(.param .align 8 .b8 in[12])
{
.reg .b32 a, b;
ld.param.b32 a, [in+4]; ld.param.u16 b, [in+10]; sub.s32 a, a, b; st.param.b32 [out], a;
ret;
}
"""
_PROLOGUE = f"""
.reg .pred %p<{POOL_SIZE}>, %q; .reg .b16 %b; .reg .b32 %t, %shared, %neighbour, %n<4>, %mask<4>;
.reg .b64 %in, %out, %global, %local, %generic; .local .align 16 .b8 own[16];
ld.param.u64 %in, [input]; ld.param.u64 %out, [output]; mov.u32 %t, %tid.x;
mad.wide.u32 %in, %t, {ROW}, %in; mad.wide.u32 %out, %t, {ROW}, %out; mov.b32 %mask0, -1;
"""
_MEMORY_PROLOGUE = """
ld.param.u64 %global, [scratch]; mad.wide.u32 %global, %t, 16, %global; mov.u64 %local, own;
mov.u32 %shared, common; mad.lo.u32 %shared, %t, 16, %shared; xor.b32 %t, %t, 33;
mov.u32 %neighbour, common; mad.lo.u32 %neighbour, %t, 16, %neighbour;
st.shared.v2.b64 [%shared], {%l0, %l1}; st.local.v2.b64 [%local], {%l1, %l2};
"""
_GENERIC = (
    "cvta.global.u64 %generic, %global;",
    "cvt.u64.u32 %generic, %shared; cvta.shared.u64 %generic, %generic;",
)


def edge(random: Random, kind: str) -> int:
    """The bits of a value at which arithmetic tends to go wrong."""
    if kind == "x":
        return edge(random, "e") << 16 | edge(random, "e")
    sign = random.getrandbits(1) << int(POOLS[kind][1:]) - 1 if kind in "fde" else 0
    return random.choice(EDGES[kind]) | sign


class _Kernel:
    """In a pattern, a capital letter is a register, and a small one a register or a constant."""

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        self.constants = random.choice([0.1, 0.3, 0.7])
        self.fusable = random.choice(["(add|sub)", "mul"])
        self.has_memory = random.random() < 0.5
        self.lines: list[str] = []

    def _operand(self, letter: str) -> str:
        kind = letter.lower()
        if letter.islower() and self.random.random() < self.constants:
            spelling = {"f": "0f{:08X}", "d": "0d{:016X}"}.get(kind, "{:#x}")
            return spelling.format(edge(self.random, kind))
        return f"%{kind}{self.random.randrange(POOL_SIZE)}"

    def fill(self, pattern: str) -> str:
        """A pattern with its choices made."""
        text = re.sub(
            r"\(([^()]*\|[^()]*)\)", lambda m: self.random.choice(m[1].split("|")), pattern
        )
        return re.sub(
            r"(?<=[ {!|@])[RLHFDEXPrlhfd](?=[,;}| ]|$)", lambda m: self._operand(m[0]), text
        )

    def _pattern(self, patterns: str) -> str:
        return self.random.choice(patterns.strip().splitlines())

    def _arithmetic(self) -> str:
        family = self.random.choice([_INTEGER, _FLOAT, _OTHER])
        kind = self.random.choice("rrlh" if family is _INTEGER else "ffd")
        pattern = self._pattern(family).replace("FUSABLE", self.fusable).replace("CALL", _CALL)
        pattern = pattern.replace("W", POOLS[kind][1:]).replace("Z", "(||.ftz)" * (kind == "f"))
        pattern = re.sub(r"(?<=[ %])i(?=[,;\d]|$)", kind, pattern)
        return re.sub(r"\bI\b", kind.upper(), pattern)

    def _access(self) -> str:
        space = self.random.choice(list(_SPACES))
        atomic = space != ".local" and self.random.random() < 0.3
        pattern = self._pattern(_ATOMIC if atomic else _MEMORY)
        return pattern.replace("(SPACE)", space).replace("AT", _SPACES[space])

    def _label(self) -> str:
        self.lines.append("")
        return f"L{len(self.lines)}"

    def _branch(self, depth: int, masked: bool) -> None:
        """An if and an else, each with the mask of the threads that take it."""
        other, end, test = self._label(), self._label(), self._operand("P")
        inner, outer = f"%mask{depth + 1}", f"%mask{depth}"
        vote = f"vote.sync.ballot.b32 {inner}, {test}, {outer};"
        self.lines += [vote * masked, f"@!{test} bra {other};"]
        self.block(depth + 1, masked)
        self.lines += [f"bra {end};", f"{other}:", f"xor.b32 {inner}, {inner}, {outer};" * masked]
        self.block(depth + 1, masked)
        self.lines.append(f"{end}:")

    def _loop(self, depth: int, masked: bool) -> None:
        """Up to four turns: the same for all threads if there are collectives inside."""
        head, count = self._label(), f"%n{depth}"
        masked &= self.random.random() < 0.5
        turns = f"mov.b32 {count}, 2;" if masked else self.fill(f"and.b32 {count}, R, 3;")
        self.lines += [turns, f"mov.b32 %mask{depth + 1}, %mask{depth};" * masked, f"{head}:"]
        self.block(depth + 1, masked)
        self.lines.append(
            f"sub.s32 {count}, {count}, 1; setp.ge.s32 %q, {count}, 0; @%q bra {head};"
        )

    def _switch(self, depth: int) -> None:
        table, first, second, end = (self._label() for _ in range(4))
        self.lines.append(f"{table}: .branchtargets {first}, {second}, {end}, {first};")
        self.lines.append(self.fill(f"and.b32 %t, R, 3; brx.idx %t, {table};"))
        for label in (first, second):
            self.lines.append(f"{label}:")
            self.block(depth + 1, masked=False)
        self.lines.append(f"{end}:")

    def block(self, depth: int, masked: bool) -> None:
        """Some statements; `masked` if `%mask<depth>` names the threads that run them."""
        for _ in range(self.random.randint(1, 4) if depth else self.random.randint(8, 20)):
            roll = self.random.random()
            if roll < 0.06 and depth < 3:
                self._branch(depth, masked)
            elif roll < 0.1 and depth < 2:
                self._loop(depth, masked)
            elif roll < 0.11 and depth < 2:
                self._switch(depth)
            elif roll < 0.18 and masked:
                uniform = self.has_memory and not depth and roll < 0.15
                pattern = self._pattern(_UNIFORM if uniform else _COLLECTIVE)
                self.lines.append(self.fill(pattern.replace("MASK", f"%mask{depth}")) + ";")
            else:
                pattern = self._access() if self.has_memory and roll > 0.7 else self._arithmetic()
                guarded = ";" not in pattern and self.random.random() < 0.2
                line = self.fill("@(!|)P " * guarded + pattern)
                self.lines.append(line if line.endswith("}") and line[0] == "{" else f"{line};")


def kernel(seed: int) -> str:
    """The kernel `k<seed>`, for one block of `THREADS`, to follow `MODULE`."""
    made = _Kernel(seed)
    made.block(0, masked=True)
    before, after = [_PROLOGUE], []
    for number, (kind, name) in enumerate(POOLS.items()):
        before.append(f".reg .{name} %{kind}<{POOL_SIZE}>;")
        bits = f"b{32 if kind == 'x' else name[1:]}"
        for index in range(POOL_SIZE):
            register, at = f"%{kind}{index}", (number * POOL_SIZE + index) * 8
            if register not in "".join(made.lines) and not (kind == "l" and made.has_memory):
                continue
            if made.random.random() < made.constants / 2:
                before.append(f"mov.{bits} {register}, {edge(made.random, kind):#x};")
            else:
                before.append(f"ld.global.{bits} {register}, [%in+{at}];")
            after.append(f"st.global.{bits} [%out+{at}], {register};")
    if made.has_memory:
        before += [_MEMORY_PROLOGUE, made.random.choice(_GENERIC)]
    for index in range(POOL_SIZE):
        at = ROW - 8 + index
        before.append(f"ld.global.u8 %t, [%in+{at}]; setp.gt.u32 %p{index}, %t, 127;")
        after.append(f"selp.b32 %t, 1, 0, %p{index}; st.global.u8 [%out+{at}], %t;")
    head = f".visible .entry k{seed}(.param .u64 input, .param .u64 output, .param .u64 scratch)"
    return "\n".join(filter(None, [head, "{", *before, *made.lines, *after, "ret;", "}\n"]))
