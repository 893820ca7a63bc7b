"""Compiles one call of an intrinsic, and reads which instruction and operands it became."""

import os
import re
import resource
from collections.abc import Sequence
from typing import NamedTuple

import llvmlite.binding as llvm

from ptxtool.ir import Target, Version
from ptxtool.passes.lower.signatures import lanes, result_types
from ptxtool.passes.lower.values import width
from tools.intrinsics.declarations import Declaration

_COPIES = re.compile(r"mov\.(b\d+|pred)|cvt\.u16\.u8|cvt\.u8\.u16")
_SPECIAL = re.compile("%(envreg|is_)")


class Probe(NamedTuple):
    """A call, with a value for each parameter that must be constant."""

    declaration: Declaration
    constants: tuple[tuple[int, int], ...]


class Seen(NamedTuple):
    """An instruction; `a3` stands for the fourth scalar passed, and `r0` for the first result."""

    spelling: str
    operands: tuple[tuple[str, ...], ...]


def _constraint(kind: str) -> str:
    return {1: "b", 16: "h", 32: "r", 64: "l", 128: "q"}[width(kind)]


def _function(number: int, probe: Probe) -> str:
    """Each scalar comes from, or goes to, an asm comment that shows its register.

    What could be a texture's handle is a kernel parameter, the only handle that LLVM takes.
    """
    lines, passed, handles, count = [], [], [], 0
    constants = dict(probe.constants)
    for index, (kind, _) in enumerate(probe.declaration.parameters):
        value = str(constants.get(index, "poison"))
        for lane, scalar in enumerate(lanes(kind)):
            if index not in constants and kind == "i64":
                handles.append(f"i64 %a{count}")
                lines.append(f'call void asm sideeffect "// a{count} $0", "l"(i64 %a{count})')
                value = f"%a{count}"
            elif index not in constants:
                mark = f'asm sideeffect "// a{count} $0", "={_constraint(scalar)}"'
                lines.append(f"%a{count} = call {scalar} {mark}()")
                if scalar != kind:
                    insert = f"insertelement {kind} {value}, {scalar} %a{count}, i32 {lane}"
                    lines.append(f"%v{count} = {insert}")
                value = f"%a{count}" if scalar == kind else f"%v{count}"
            count += 1
        passed.append(f"{kind} {value}")
    result = probe.declaration.result
    call = f"call {result} @llvm.nvvm.{probe.declaration.name}({', '.join(passed)})"
    lines.append(call if result == "void" else f"%all = {call}")
    for index, scalar in enumerate(result_types(result)):
        value = "%all" if scalar == result else f"%r{index}"
        if result.startswith("{"):
            lines.append(f"{value} = extractvalue {result} %all, {index}")
        elif scalar != result:
            lines.append(f"{value} = extractelement {result} %all, i32 {index}")
        mark = f'asm sideeffect "// r{index} $0", "{_constraint(scalar)}"'
        lines.append(f"call void {mark}({scalar} {value})")
    head = f"define ptx_kernel void @probe{number}({', '.join(handles)}) {{"
    return "\n".join([head, *lines, "ret void", "}"])


def _compile(probes: Sequence[Probe], target: Target, version: Version) -> str | None:
    """The PTX of the probes, made in a child process because LLVM aborts where it cannot."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            module = llvm.parse_assembly("\n".join(map(_function, range(len(probes)), probes)))
            module.verify()
            machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
                str(target), f"+ptx{version.major}{version.minor}"
            )
            with os.fdopen(writer, "w") as stream:
                stream.write(machine.emit_assembly(module))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        text = stream.read()
    os.waitpid(child, 0)
    return text or None


def _read(body: str) -> Seen | None:
    """The one instruction of a probe, looking through copies."""
    marks = {register: mark for mark, register in re.findall(r"// ([ar]\d+) (\S+)", body)}
    body = re.sub(r"//.*|(\.reg|ld\.param)[^;]*;", "", body)
    found = []
    for spelling, rest in re.findall(r"([a-z][\w.:]*)\s*([^;]*);", body):
        texts = re.findall(r"(?:\[.*?\]|\{.*?\}|[^,])+", re.sub(r"\s", "", rest))
        copies = _COPIES.fullmatch(spelling) and not _SPECIAL.match(texts[1])
        if copies and (texts[0] in marks) != (texts[1] in marks):
            known, other = texts if texts[0] in marks else texts[::-1]
            marks[other] = marks[known]
        elif spelling != "ret":
            found.append((spelling, texts))
    if len(found) != 1:
        return None
    operands = [re.findall(r"[^][{},|]+", text) for text in found[0][1]]
    named = tuple(tuple(marks.get(word, word) for word in words) for words in operands)
    return Seen(found[0][0], named)


def run(probes: Sequence[Probe], target: Target, version: Version) -> dict[Probe, Seen | None]:
    """What each probe that LLVM can compile becomes; `None` if that is not one instruction."""
    found: dict[Probe, Seen | None] = {}
    batches = [probes[start : start + 64] for start in range(0, len(probes), 64)]
    while batches:
        batch = batches.pop()
        if text := _compile(batch, target, version):
            bodies = re.findall(r"(?ms)^\.visible \.entry probe\d+\(.*?^\{(.*?)^\}$", text)
            found |= zip(batch, map(_read, bodies), strict=True)
        elif len(batch) > 1:
            size = 8 if len(batch) > 8 else 1
            batches += [batch[start : start + size] for start in range(0, len(batch), size)]
    return found
