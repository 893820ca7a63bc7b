"""Python files as inputs. They are read, and never executed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ptxtool.api.load import Content
from ptxtool.diagnostics import Diagnostic, PtxError, Source, Span
from ptxtool.ir import Module, Target

if TYPE_CHECKING:
    from ptxtool.frontend.static import StaticKernel

_DECORATOR = re.compile(rb"(?m)(?:^|\r)[ \t\f]*@")
_KERNEL_DECORATOR = re.compile(rb"(?m)(?:^|\r)[ \t\f]*@[ \t]*(?:\w+\.)?kernel\b")


def _kernels(file: Content | Source) -> list[StaticKernel]:
    """A file's kernels. Most Python has none, which is seen here without parsing it."""
    data = file.data if isinstance(file, Content) else file.text.encode(errors="replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.replace(b"\0", b"")  # Python refuses such a file, and so should `check`.
    if b"ptxtool" not in data or b"kernel" not in data or not _DECORATOR.search(data):
        return []
    from ptxtool.frontend.files import PythonFile, decode
    from ptxtool.frontend.static import Reader

    try:
        parsed = PythonFile(file if isinstance(file, Source) else decode(file.name, file.data))
    except PtxError:
        if _KERNEL_DECORATOR.search(data):
            raise
        return []
    return Reader(parsed, file.defines if isinstance(file, Content) else ()).kernels()


def python_module(file: Content | Source, target: Target | None) -> Module:
    """All of a file's kernels as one module. Raises `PtxError`."""
    from ptxtool.frontend.modules import module_of
    from ptxtool.frontend.rules import NO_KERNEL

    kernels, errors = _kernels(file), list[Diagnostic]()
    if not kernels:
        advice = "put `@kernel`, imported from `ptxtool`, over a function"
        start = Span(Source(file.name, ""), 0, 0)
        raise PtxError([Diagnostic(NO_KERNEL, start, "this file defines no kernel", advice)])
    compiled = []
    for kernel in kernels:
        try:
            compiled.append(kernel.compile())
        except PtxError as error:
            errors += error.diagnostics
    if errors:
        raise PtxError({str(each): each for each in errors}.values())
    return module_of(compiled, kernels[0].definition.file.source, target)


def kernel_modules(
    file: Content | Source, archs: tuple[Target, ...]
) -> Iterator[Module | list[Diagnostic] | None]:
    """For `check`, each kernel's module for each GPU, or its errors; `None` if it is skipped."""
    try:
        kernels = _kernels(file)
    except PtxError as error:
        yield error.diagnostics
        return
    for kernel in kernels:
        from ptxtool.frontend.modules import DEFAULT_TARGET, module_of
        from ptxtool.frontend.static import is_unresolved

        try:
            compiled = kernel.compile()
        except PtxError as error:
            yield None if is_unresolved(error) else error.diagnostics
            continue
        source = kernel.definition.file.source
        named = [*filter(None, [compiled.arch]), *archs]
        for arch in dict.fromkeys(named or [DEFAULT_TARGET]):
            yield module_of([compiled], source, arch)
