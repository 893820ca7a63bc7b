"""A project's settings: `ptxtool.toml`, or `[tool.ptxtool]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from ptxtool.diagnostics import listing, nearest
from ptxtool.ir import Target
from ptxtool.ir.releases import Release
from ptxtool.workspace import UsageError
from ptxtool.workspace.inputs import LANGUAGES
from ptxtool.workspace.selection import Selection, selectors
from ptxtool.workspace.targets import release_named, targets_named

if TYPE_CHECKING:
    from ptxtool.workspace.ignores import Patterns

CONFIG_VERSION = 1
SETTINGS_NAMES = ("ptxtool.toml", "pyproject.toml")


class Config(NamedTuple):
    """The settings in one file. Patterns are those of `.gitignore`, from the file's folder."""

    path: str | None = None
    arch: tuple[Target, ...] = ()
    select: tuple[str, ...] = Selection().select
    ignore: tuple[str, ...] = ()
    exclude: Patterns | None = None
    per_file_ignores: tuple[tuple[Patterns, tuple[str, ...]], ...] = ()
    register_budget: tuple[tuple[str, int], ...] | None = None
    no_spills: bool = False
    cpp_suffixes: tuple[str, ...] = ()
    per_file_arch: tuple[tuple[Patterns, tuple[Target, ...]], ...] = ()
    cuda: Release | None = None
    baseline: str | None = None

    @property
    def baseline_path(self) -> str | None:
        """Where the baseline of `check` is."""
        return self.path and self.baseline and str(Path(self.path).parent / self.baseline)

    def _matches(self, patterns: Patterns, file: str, is_folder: bool = False) -> bool:
        assert self.path
        relative = os.path.relpath(file, Path(self.path).parent)
        return patterns.cover(PurePath(relative), is_folder)

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        """Whether `exclude` names a file or folder."""
        return self.exclude is not None and self._matches(self.exclude, path, is_folder)

    def archs_for(self, file: str) -> tuple[Target, ...]:
        """The GPUs of the last pattern in `per-file-arch` that fits a file, or else `arch`."""
        fitting = [archs for patterns, archs in self.per_file_arch if self._matches(patterns, file)]
        return fitting[-1] if fitting else self.arch

    def selection(self, file: str, select: tuple[str, ...], ignore: tuple[str, ...]) -> Selection:
        """The rules for one file, given `--select` and `--ignore`, which win."""
        never = [
            rule
            for patterns, rules in self.per_file_ignores
            if self._matches(patterns, file)
            for rule in rules
        ]
        if select:
            return Selection(select, ignore, tuple(never))
        return Selection(self.select, self.ignore, (*ignore, *never))


def _strings(value: object) -> list[str]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(each, str) for each in items):
        raise UsageError("it must be a list of strings")
    return items


def _patterns(value: object) -> Patterns:
    from ptxtool.workspace.ignores import Patterns

    lines = _strings(value)
    for line in lines:
        if line.strip() == "!" or line.replace("\\\\", "").endswith("\\"):
            raise UsageError(f"`{line}` is not a valid pattern")
    return Patterns(os.fsencode("\n".join(lines)))


def _per_file(value: object) -> tuple[tuple[Patterns, tuple[str, ...]], ...]:
    if not isinstance(value, dict):
        raise UsageError("it must be a table of patterns, each with a list of rules")
    return tuple((_patterns(key), selectors(_strings(rules))) for key, rules in value.items())


def _per_file_arch(value: object) -> tuple[tuple[Patterns, tuple[Target, ...]], ...]:
    if not isinstance(value, dict):
        raise UsageError("it must be a table of patterns, each with a list of GPUs")
    return tuple((_patterns(key), targets_named(_strings(archs))) for key, archs in value.items())


def _archs(value: object) -> tuple[Target, ...]:
    if isinstance(value, dict):
        raise UsageError("it must be a list of GPUs; a table of patterns goes in `per-file-arch`")
    return targets_named(_strings(value))


def _path(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise UsageError("it must be the path of a file")
    return value


def _suffixes(value: object) -> tuple[str, ...]:
    suffixes = tuple(each.lower() for each in _strings(value))
    for each in suffixes:
        if not re.fullmatch(r"(\.[\w+-]+)+", each):
            raise UsageError(f"`{each}` is not a suffix such as `.cuin` or `.cu.jinja`")
        if LANGUAGES.get(each[each.rindex(".") :], "cuda") != "cuda":
            raise UsageError(f"`{each}` is the suffix of another language")
    return suffixes


def _budgets(value: object) -> tuple[tuple[str, int], ...]:
    table: dict[str, Any] = value if isinstance(value, dict) else {"*": value}
    if not all(type(most) is int and most > 0 for most in table.values()):
        raise UsageError("it must be a positive number, or a table of kernel names and numbers")
    return tuple(table.items())


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError("it must be `true` or `false`")
    return value


_KEYS: dict[str, Callable[[object], Any]] = {
    "arch": _archs,
    "per-file-arch": _per_file_arch,
    "cuda": lambda value: release_named(str(value)),
    "baseline": _path,
    "select": lambda value: selectors(_strings(value)),
    "ignore": lambda value: selectors(_strings(value)),
    "exclude": _patterns,
    "per-file-ignores": _per_file,
    "cpp-suffixes": _suffixes,
    "register-budget": _budgets,
    "no-spills": _boolean,
}
_ALSO_CALLED = {
    "targets": "arch",
    "rules": "select",
    "budgets": "register-budget",
    "include": "cpp-suffixes",
    "extensions": "cpp-suffixes",
    "suffixes": "cpp-suffixes",
}
"""What people may well guess a key is called, for the message."""


def _settings(path: str, table: object) -> Config:
    if not isinstance(table, dict):
        raise UsageError(f"{path}: `tool.ptxtool` must be a table")
    version = table.pop("version", CONFIG_VERSION)
    if type(version) is not int or version != CONFIG_VERSION:
        raise UsageError(
            f"{path}: `version` is {version!r}, and this ptxtool reads version {CONFIG_VERSION}"
        )
    values = {}
    for key, value in table.items():
        if key not in _KEYS:
            close = nearest(key, [*_KEYS, "version", *_ALSO_CALLED])
            hint = f"the keys are {listing(_KEYS, 'and')}"
            if close:
                hint = f"did you mean `{_ALSO_CALLED.get(close, close)}`?"
            raise UsageError(f"{path}: unknown key `{key}`; {hint}")
        try:
            values[key.replace("-", "_")] = _KEYS[key](value)
        except UsageError as error:
            raise UsageError(f"{path}: in `{key}`: {error}") from None
    return Config(path, **values)


def read_config(path: str) -> Config | None:
    """The settings in a file; None for a `pyproject.toml` that has none. Raises `UsageError`."""
    data, shared = Path(path).read_bytes(), Path(path).name == "pyproject.toml"
    # Another tool's mistakes in it are not ours to report. UTF-16 has NULs between the letters.
    if shared and b"ptxtool" not in data.replace(b"\0", b""):
        return None
    import tomllib

    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    if not shared:
        return _settings(path, table)
    tools = table.get("tool")
    if not isinstance(tools, dict) or "ptxtool" not in tools:
        return None
    return _settings(path, tools["ptxtool"])


def _is_there(file: Path) -> bool:
    """A broken link counts, so that it is reported and its settings are not lost in silence."""
    return os.path.isfile(file) or (os.path.islink(file) and not os.path.exists(file))  # noqa: PTH110, PTH114 - never raise


class Configs:
    """Finds each file's settings: those of the nearest folder above it that has any."""

    def __init__(self, fixed: str | None = None) -> None:
        """With `fixed`, that one file's settings hold everywhere."""
        self._found: dict[Path, Config | None] = {}
        self._fixed = read_config(os.path.abspath(fixed)) if fixed else None
        if fixed and not self._fixed:
            raise UsageError(f"{fixed} has no `[tool.ptxtool]` table")

    def for_file(self, file: str) -> Config:
        """The settings that hold for a file, which need not exist."""
        if self._fixed:
            return self._fixed
        for folder in Path(os.path.abspath(file)).parents:  # Links are not followed.
            if folder not in self._found:
                files = (folder / name for name in SETTINGS_NAMES)
                found = (read_config(str(each)) for each in files if _is_there(each))
                self._found[folder] = next(filter(None, found), None)
            if config := self._found[folder]:
                return config
        return Config()
