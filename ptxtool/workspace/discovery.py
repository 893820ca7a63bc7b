"""From the paths on a command line to the files to work on."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ptxtool.workspace.config import Configs


class Found:
    """The files in order, each once, and the folders that could not be read."""

    def __init__(self) -> None:
        self.files: list[str] = []
        self.failures: list[OSError] = []
        self.named: set[str] = set()

    def foreign(self) -> list[str]:
        """The links that a search came upon, to files that are not here in their own right."""
        links = {each for each in self.files if each not in self.named and Path(each).is_symlink()}
        own = {os.path.realpath(each) for each in self.files if links and each not in links}
        return sorted(each for each in links if os.path.realpath(each) not in own)


def find_files(
    paths: Iterable[str], languages: Collection[str], configs: Configs, force_exclude: bool = False
) -> Found:
    """Each named file, and those in each named folder whose suffix is of one of the languages.

    A search leaves out what git ignores, what the configuration excludes, virtual environments
    and linked folders. A named file is always taken, unless it is excluded and `force_exclude`.
    No path means the current folder, and `-` is passed through.
    """
    found = Found()
    for path in paths or ".":
        if path != "-" and os.path.isdir(path):
            from ptxtool.workspace.search import search

            found.files += search(path, languages, configs, found.failures)
        elif not (force_exclude and is_excluded(path, configs)):
            found.files.append(path)
            found.named.add(path)
    unique: dict[str, str] = {}
    for file in found.files:
        unique.setdefault(os.path.abspath(file), file)
    found.files = list(unique.values())
    return found


def is_excluded(path: str, configs: Configs) -> bool:
    """As in a search from here, a folder on the way counts, whatever settings it has."""
    here = Path.cwd()
    for file in (os.path.abspath(path), os.path.realpath(path)):
        folders = [str(each) for each in Path(file).parents if here in each.parents]
        if any(configs.for_file(x).excludes(x, x != file) for x in (*reversed(folders), file)):
            return True
    return False
