"""The command line: one thin file per command, and the only code that prints."""

import gc
import os
import signal
import sys
from typing import Any

_PLAIN_FLAGS = {"--exit-zero": "exit_zero", "--fix": "fix", "--force-exclude": "force_exclude"}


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
        _dispatch(sys.argv[1:])
    finally:
        gc.freeze()  # Spares a last collection of everything.
        try:
            sys.stdout.flush()
        except OSError:
            # Python flushes again on its way out, and would print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(words: list[str]) -> None:
    """A hook's `check`, of paths and bare flags, goes without click, which is slow to import."""
    paths = [word for word in words[1:] if word not in _PLAIN_FLAGS]
    # On Windows it is click that expands wildcards.
    if words[:1] != ["check"] or any(path.startswith("-") for path in paths) or os.name == "nt":
        from ptxtool.cli.group import group

        group(prog_name="ptxtool")
    else:
        from ptxtool.cli.checking import check_paths
        from ptxtool.cli.common import failures_reported

        flags: dict[str, Any] = {name: flag in words for flag, name in _PLAIN_FLAGS.items()}
        with failures_reported():
            check_paths(paths, **flags)
