"""The command line: one thin file per command, and the only code that prints."""

import gc
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from ptxtool import __version__

_COMMANDS = ("check", "lower", "build", "run", "fmt", "explain", "lift", "doctor")


class _LazyGroup(click.Group):
    """Imports only the command that is asked for, and turns its failures into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _COMMANDS if find_spec(f"{__name__}.{name}")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS or not find_spec(f"{__name__}.{cmd_name}"):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from ptxtool.cli.common import failures_reported

        with failures_reported():
            return super().invoke(ctx)


@click.group("ptxtool", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="ptxtool %(version)s")
def group() -> None:
    """Check, lower, build and run NVIDIA PTX, with or without a GPU.

    \b
    Examples:
      ptxtool check kernels/
      ptxtool lower saxpy.ptx -o saxpy.ll
      ptxtool build saxpy.ptx --arch sm_90

    Exit status: 0 clean; 1 findings, or a failed build or run; 2 wrong usage, or a path that
    cannot be opened.
    """


def main() -> None:
    """Run the command line, whatever the terminal can show and whoever stops reading."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            # Leave as for Ctrl-C, through the code that stops tools and removes temporary files.
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        group(prog_name="ptxtool")
    finally:
        gc.freeze()  # Spares a last collection of everything.
        try:
            sys.stdout.flush()
        except OSError:
            # Python flushes again on its way out, and would print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
