"""What the commands share: options, input and output, and how failures end."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptxtool.api import UsageError
from ptxtool.api.load import Content, read
from ptxtool.api.records import Record
from ptxtool.api.targets import target_named
from ptxtool.cli.text import printable
from ptxtool.diagnostics import Diagnostic, PtxError
from ptxtool.ir import BUILDABLE, Target
from ptxtool.toolchain import ToolError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_WRITE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
"""The path was fine and the work failed, which is exit status 1."""


class _ArchType(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "arch"

    def convert(self, value: Any, param: object, ctx: object) -> Target:
        return target_named(value)

    def shell_complete(self, ctx: object, param: object, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        return [CompletionItem(str(t)) for t in BUILDABLE if str(t).startswith(incomplete)]


ARCH = _ArchType()
"""The type of `--arch`: gives a `Target`."""

FILE = click.Path(allow_dash=True, readable=False)
"""The type of a path or `-`: gives a `str`, for `read_input` or `write_output`."""


def read_input(path: str) -> Content:
    """A file's content, or stdin's for `-`."""
    return Content("<stdin>", sys.stdin.buffer.read()) if path == "-" else read(Path(path))


def write_output(path: str | None, data: str | bytes) -> None:
    """Write a result to a file, atomically, or to stdout for `-` or no path."""
    from ptxtool.toolchain.files import write_atomically

    encoded = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    if path in (None, "-"):
        sys.stdout.flush()
        sys.stdout.buffer.write(encoded)
        sys.stdout.buffer.flush()
    else:
        write_atomically(str(path), encoded)


def log(message: str) -> None:
    """Say something on stderr. Control characters in it are shown, not obeyed."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Show findings on stderr, with their source."""
    if records := [Record.of(each) for each in diagnostics]:
        from ptxtool.cli.excerpts import show

        show(records, sys.stderr)


def describe(error: OSError) -> str:
    """An operating system error as `path: reason`."""
    reason = error.strerror or str(error)
    return reason if error.filename is None else f"{printable(str(error.filename))}: {reason}"


@contextmanager
def failures_reported() -> Iterator[None]:
    """Turn each expected failure into a message and an exit status. Wraps every command."""
    try:
        yield
    except PtxError as error:
        show_diagnostics(error.diagnostics)
        sys.exit(1)
    except (ToolError, UsageError) as error:
        log(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        log(f"error: {describe(error)}")
        sys.exit(1 if error.errno in _WRITE_FAILURES else 2)
    except MemoryError:
        log("error: out of memory")
        sys.exit(1)
    except KeyboardInterrupt:
        log("interrupted")
        sys.exit(130)
