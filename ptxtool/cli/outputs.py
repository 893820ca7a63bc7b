"""Where results go. Every named output passes through here, so that none replaces another file."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ptxtool.cli.common import write_stdout
from ptxtool.toolchain.files import write_together
from ptxtool.workspace import UsageError
from ptxtool.workspace.baselines import maker_of, refuse_other_kind
from ptxtool.workspace.config import SETTINGS_NAMES, Config, Configs
from ptxtool.workspace.inputs import named_language, read_file


class Outputs:
    """Writes a command's results, but never over its inputs, a settings file or one another.

    Files are compared by what they are and not by name, so links and other spellings count.
    `-` is stdin among the inputs, and stdout among the outputs. Source code is replaced only by
    the output that `code` names, with the language that it is in, and a baseline only by its like.
    """

    def __init__(
        self,
        inputs: Iterable[str | Path | None],
        config: Config | None = None,
        code: tuple[str | None, str] | None = None,
    ) -> None:
        self._code = code
        self._inputs = [os.fspath(each) for each in inputs if each]
        self._config = config or Config()

    def check(self, names: Sequence[str]) -> None:
        """Raise `UsageError` for an output that must not be written, `OSError` if it cannot be."""
        settings = [
            *map(Path, filter(None, [self._config.path])),
            *_settings_near([*self._inputs, *names, "-"]),
        ]
        taken = {_identity(each): f"the settings file `{each}`" for each in settings}
        for each in self._inputs:
            if each != "-":
                taken[_identity(Path(each))] = f"the input `{each}`"
            else:
                with suppress(OSError):
                    taken[_identity_of(os.fstat(sys.stdin.fileno()))] = "the input on stdin"
        for name in names:
            if name != "-" and Path(name).is_dir():
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
            identity = name if name == "-" else _identity(Path(name))
            if identity is not None and identity in taken:
                raise UsageError(f"the output `{name}` would overwrite {taken[identity]}")
            languages = _languages(name, self._config.cpp_suffixes)
            if identity and any((name, each) != self._code for each in languages):
                raise UsageError(f"the output `{name}` would overwrite source code")
            taken[identity] = f"the other output, `{name}`"

    def make_folder(self, folder: str, names: Sequence[str]) -> None:
        """Make a folder for outputs, once it is known that they may be written."""
        self.check(names if Path(folder).is_dir() else [*names, folder])
        Path(folder).mkdir(parents=True, exist_ok=True)

    def write(self, results: Sequence[tuple[str, str | bytes]]) -> None:
        """Write each result under its name: all of the files, or none."""
        self.check([name for name, _ in results])
        files = {
            Path(name): data.encode(errors="surrogateescape") if isinstance(data, str) else data
            for name, data in results
            if name != "-"
        }
        for path, new in files.items():
            if os.path.isfile(path):
                refuse_other_kind(path, read_file(path), maker_of(new))
        write_together(files)
        for name, data in results:
            if name == "-":
                write_stdout(data)


def _languages(name: str, cpp_suffixes: tuple[str, ...]) -> set[str]:
    """What an existing file is named as, by itself and at the end of its links."""
    names = (name, os.path.realpath(name)) if name != "-" and os.path.isfile(name) else ()
    for each in names:
        with suppress(UsageError, OSError):  # Not every command needs the settings to be right.
            cpp_suffixes += Configs().for_file(each).cpp_suffixes
    return set(filter(None, (named_language(each, cpp_suffixes) for each in names)))


def _identity(path: Path) -> Hashable:
    """What is the same for every name of a file, even one that is yet to be made."""
    real = os.path.realpath(path)
    for each in (path, Path(real)):
        with suppress(OSError):
            return _identity_of(each.stat())
    return os.path.normcase(real)


def _identity_of(status: os.stat_result) -> Hashable:
    """None for a device or a pipe, which holds nothing to lose."""
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _settings_near(files: Iterable[str]) -> list[Path]:
    """The settings files in the folders above any of these files."""
    folders = {folder for each in files for folder in Path(each).absolute().parents}
    named = (folder / name for folder in sorted(folders) for name in SETTINGS_NAMES)
    return [each for each in named if os.path.lexists(each)]
