"""Finds the files in a folder that neither git nor the configuration leaves out."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ptxtool.api.config import Configs, git_patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER_SEARCHED = {".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages"}


class _IgnoreFile(NamedTuple):
    """A `.gitignore`, with the absolute path of the folder that it speaks for."""

    folder: str
    patterns: GitIgnoreSpec

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if it ignores a path, False if it takes the path back with `!`, else None."""
        relative = os.path.relpath(path, self.folder) + "/" * is_folder
        verdict: bool | None = self.patterns.check_file(relative).include
        return verdict


def _ignore_files(folder: Path, *names: str) -> Iterator[_IgnoreFile]:
    for name in names:
        try:
            text = (folder / name).read_text("utf-8-sig", "surrogateescape")
        except OSError:
            continue
        from pathspec import GitIgnoreSpec

        # Git too passes over the lines that it cannot read.
        read = (git_patterns([line]) for line in text.splitlines())
        patterns: list[Any] = [each for spec in read if spec for each in spec.patterns]
        yield _IgnoreFile(str(folder), GitIgnoreSpec(patterns))


def _inherited(root: Path) -> list[_IgnoreFile]:
    """What the repository around a folder ignores, but for rules that would hide all of it."""
    chain = [root, *root.parents]
    top = next((i for i, each in enumerate(chain) if os.path.lexists(each / ".git")), None)
    if top is None:
        return []
    found = list(_ignore_files(chain[top], ".git/info/exclude"))
    for folder in reversed(chain[1 : top + 1]):
        found += _ignore_files(folder, ".gitignore")
    return [each for each in found if each.folder == str(root) or not each.verdict(str(root), True)]


def _is_ignored(path: str, is_folder: bool, ignores: list[_IgnoreFile]) -> bool:
    verdicts = (each.verdict(path, is_folder) for each in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def search(
    root: str, suffixes: Collection[str], configs: Configs, failures: list[OSError]
) -> list[str]:
    """The files under a folder, in order. What cannot be read is added to `failures`."""
    waiting, files = [(root, _inherited(Path(root).resolve()))], []
    while waiting:
        folder, ignores = waiting.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            failures.append(error)
            continue
        if folder != root and any(entry.name == "pyvenv.cfg" for entry in entries):
            continue
        real = Path(folder).resolve()
        ignores = [*ignores, *_ignore_files(real, ".gitignore")]
        for entry in entries:
            path = entry.name if folder == "." else entry.path
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder:
                wanted = entry.name not in _NEVER_SEARCHED
            else:
                wanted = Path(entry.name).suffix.lower() in suffixes and os.path.isfile(path)  # noqa: PTH113
            if not wanted or _is_ignored(str(real / entry.name), is_folder, ignores):
                continue
            if configs.for_file(path).excludes(path, is_folder):
                continue
            if is_folder:
                waiting.append((path, ignores))
            else:
                files.append(path)
    return sorted(files)
