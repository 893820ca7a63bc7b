"""Python files as inputs. They are read, and never executed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from ptxtool.diagnostics import Diagnostic, PtxError, Skipped, Source, Span, nearest
from ptxtool.ir import Module, Target
from ptxtool.workspace import UsageError
from ptxtool.workspace.inputs import Content, language_of

if TYPE_CHECKING:
    from ptxtool.dsl.discovery import StaticKernel
    from ptxtool.dsl.imports import Finder
    from ptxtool.dsl.static import Reader

_DECORATOR = re.compile(rb"(?m)(?:^|\r)[ \t\f]*@[ \t]*(?:\w+\.)?kernel\b")
_HELPER = re.compile(_DECORATOR.pattern.replace(b"kernel", b"device"))
_KERNEL_USE = re.compile(_DECORATOR.pattern + rb"|\bkernel(?:\(| as )")
_HINT = re.compile(rb"@kernel\b|\b(?:(?:Array|Pointer)\[|(?:sreg|ptx)\(|TensorMap\b)")
"""A sign that a decorator called `kernel` may be ours, imported through another module."""
_OUR_TYPE = re.compile(rb"\b(?:Array|Pointer)\[\s*(?:\w+\.)?(?:(?:[subf]|bf)\d|pred)")

_Part: TypeAlias = tuple[list[Module], list[Diagnostic], Skipped | None]


def _reader(file: Content | Source, finder: Finder | None = None) -> Reader:
    from ptxtool.dsl.imports import Finder
    from ptxtool.dsl.static import Reader
    from ptxtool.embedded.python.files import PythonFile, decode

    parsed = PythonFile(file if isinstance(file, Source) else decode(file.name, file.data))
    defines = file.defines if isinstance(file, Content) else ()
    return Reader(parsed, defines, finder or Finder(file.name))


def _bytes(file: Content | Source) -> bytes:
    data = file.data if isinstance(file, Content) else file.text.encode(errors="replace")
    # Python refuses a file in UTF-16, and so should `check`.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.replace(b"\0", b"") if is_wide else data


def _kernels(file: Content | Source, finder: Finder | None = None) -> list[StaticKernel]:
    """A file's kernels. Most Python has none, which is seen here without parsing it."""
    data = _bytes(file)
    ours = (b"ptxtool" in data and b"kernel" in data) or _OUR_TYPE.search(data)
    if not ours and not (b"kernel" in data and _DECORATOR.search(data) and _HINT.search(data)):
        return []
    from ptxtool.dsl.discovery import kernels_in

    try:
        reader = _reader(file, finder)
    except PtxError:
        if ours and _KERNEL_USE.search(data.replace(b"\0", b"")):
            raise
        return []
    return kernels_in(reader)


def idle_defines(files: Iterable[Content], defines: Sequence[tuple[str, str]]) -> str | None:
    """What to say if a `-D` names nothing that a kernel of these files reads."""
    if not defines:
        return None
    from ptxtool.dsl.discovery import definable

    known = set[str]()
    for file in files:
        try:
            if language_of(file.name) == "python":
                kernels = _kernels(file)
                if kernels or b"ptxtool" in file.data or b"@device" in file.data:
                    known |= definable(_reader(file), kernels)
        except PtxError:
            return None  # That comes first, and is reported when the file is loaded.
    for name in (name for name, _ in defines if name not in known):
        close = nearest(name, known)
        message = f"`-D {name}` has no effect: no kernel reads an outer name or a `Const` so called"
        return message + (f"; did you mean `{close}`?" if close else "")
    return None


def with_defines(files: Sequence[Content], defines: tuple[tuple[str, str], ...]) -> list[Content]:
    """The files, to be read with these values. Raises `UsageError` for one that has no effect."""
    if problem := idle_defines(files, defines):
        raise UsageError(problem)
    return [each._replace(defines=defines) for each in files]


def python_module(file: Content | Source, target: Target | None) -> Module:
    """All of a file's kernels as one module, or else its typed helpers. Raises `PtxError`."""
    from ptxtool.dsl.modules import module_of
    from ptxtool.dsl.rules import NO_KERNEL

    kernels, errors = _kernels(file), list[Diagnostic]()
    if not kernels:
        if library := _library(file, target):
            return library
        advice = (
            "put `@kernel` over a function, or for a library annotate a `@device` helper's types"
        )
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
    return module_of(compiled, kernels[0].scope.reader.file.source, target)


def _library(file: Content | Source, target: Target | None) -> Module | None:
    """The helpers with annotated types, of a file that has no kernel."""
    from ptxtool.dsl.discovery import helpers_in
    from ptxtool.dsl.libraries import compile_export
    from ptxtool.dsl.modules import module_of

    reader = _reader(file)
    compiled = list(filter(None, map(compile_export, helpers_in(reader))))
    return module_of(compiled, reader.file.source, target) if compiled else None


def kernel_modules(
    file: Content | Source, archs: tuple[Target, ...], finder: Finder
) -> Iterator[_Part]:
    """For `check`, each kernel's module for each GPU, or its errors and why it is skipped.

    One that needs a name with no value has no error, unless a `-D` for it is refused. Raises
    `PtxError` if the file is not Python. The helpers that no kernel reaches follow.
    """
    for kernel in (kernels := _kernels(file, finder)):
        from ptxtool.dsl.modules import DEFAULT_TARGET, module_of
        from ptxtool.dsl.rules import UNRESOLVED_NAME

        try:
            compiled = kernel.compile()
        except PtxError as error:
            unresolved = [each for each in error.diagnostics if each.rule is UNRESOLVED_NAME]
            given = [f"`-D {name}=" for name in kernel.scope.reader.defines]
            misdefined = [each for each in unresolved if any(x in each.message for x in given)]
            cause = (unresolved or error.diagnostics)[0]
            skipped = Skipped("kernel", cause.span, cause.message)
            yield [], misdefined if unresolved else error.diagnostics, skipped
            continue
        source = kernel.scope.reader.file.source
        named = dict.fromkeys([*filter(None, [compiled.arch]), *archs] or [DEFAULT_TARGET])
        yield [module_of([compiled], source, arch) for arch in named], [], None
    if _HELPER.search(data := _bytes(file)) and (b"ptxtool" in data or _OUR_TYPE.search(data)):
        reader = kernels[0].scope.reader if kernels else _reader(file, finder)
        from ptxtool.dsl.lone_helpers import lone_helpers
        from ptxtool.dsl.modules import DEFAULT_TARGET, module_of

        for each in lone_helpers(reader, kernels):
            targets = (archs or [DEFAULT_TARGET]) if each.compiled else []
            source = reader.file.source
            yield [module_of(each.compiled, source, x) for x in targets], each.errors, each.skipped
