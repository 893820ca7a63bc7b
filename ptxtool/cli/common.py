"""What the commands share: options, input and output, and how failures end."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ptxtool.api import UsageError
from ptxtool.api.config import Configs
from ptxtool.api.load import Content, read, read_stream
from ptxtool.api.records import Record
from ptxtool.api.rules import all_rules
from ptxtool.api.targets import target_named
from ptxtool.cli.text import inert, printable, printable_lines
from ptxtool.diagnostics import Diagnostic, PtxError, Severity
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


def _defines(ctx: object, param: object, values: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = [value.partition("=") for value in values]
    for name, equals, value in pairs:
        if not (name.isidentifier() and equals):
            raise UsageError(f"`-D` takes NAME=VALUE, not `{name}{equals}{value}`")
    return tuple((name, value) for name, _, value in pairs)


DEFINES = click.option(
    "-D",
    "defines",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_defines,
    help="Give a constant of a Python kernel its value. Repeatable.",
)
"""Gives `defines`, for `Content`."""

CONFIG = click.option(
    "--config",
    "configs",
    type=FILE,
    callback=lambda ctx, param, path: Configs(path),
    help="Take settings from this file, not the nearest.",
)
"""Gives `configs`."""

FORCE_EXCLUDE = click.option(
    "--force-exclude", is_flag=True, help="Leave out excluded files even when they are named."
)


def complete_rule(ctx: object, param: object, incomplete: str) -> list[str]:
    """Complete the last of a comma-separated list of rules."""
    head, comma, last = incomplete.rpartition(",")
    words = [*Severity, *(word for rule in all_rules() for word in (rule.code, rule.name))]
    return [f"{head}{comma}{word}" for word in words if word.startswith(last)]


def read_input(path: str) -> Content:
    """A file's content, or stdin's for `-`."""
    from pathlib import Path

    return Content("<stdin>", read_stream(sys.stdin.buffer)) if path == "-" else read(Path(path))


def write_output(path: str | None, data: str | bytes) -> None:
    """Write a result to a file, atomically, or to stdout for `-` or no path.

    On stdout, control characters are spelt out, unless the result is `bytes` and goes to a pipe.
    """
    from ptxtool.toolchain.files import write_atomically

    to_stdout = path in (None, "-")
    data = inert(data) if to_stdout and isinstance(data, str) else data
    encoded = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    if not to_stdout:
        write_atomically(str(path), encoded)
    elif sys.stdout.isatty():
        print(printable_lines(encoded.decode(errors="surrogateescape")), end="", flush=True)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(encoded)
        sys.stdout.buffer.flush()


def log(message: str) -> None:
    """Say something on stderr. Control characters in it are shown, not obeyed."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Show findings on stderr, with their source."""
    if records := [Record.of(each) for each in diagnostics]:
        from ptxtool.cli.excerpts import show

        show(records, sys.stderr)


def exit_status(error: Exception) -> int:
    """2 for wrong usage or a path that cannot be opened, and 1 for work that failed."""
    unopened = isinstance(error, OSError) and error.errno not in _WRITE_FAILURES
    return 2 if unopened or isinstance(error, UsageError) else 1


def describe(error: Exception) -> str:
    """An error's message; the operating system's is `path: reason`."""
    if not isinstance(error, OSError):
        return str(error)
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
    except click.UsageError as error:  # It quotes what may be a file's name.
        raise click.UsageError(printable_lines(error.format_message()), error.ctx) from None
    except BrokenPipeError:
        sys.exit(1)
    except (ToolError, UsageError, OSError) as error:
        log(f"error: {describe(error)}")
        sys.exit(exit_status(error))
    except MemoryError:
        log("error: out of memory")
        sys.exit(1)
    except KeyboardInterrupt:
        log("interrupted")
        sys.exit(130)
