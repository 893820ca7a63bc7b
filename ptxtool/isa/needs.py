"""The versions and targets that a feature needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from ptxtool.ir import TARGETS, VERSIONS, Target, Version

_ALIASES = {Version(5, 1): Version(6, 0)}
"""5.1 was never released; ptxas gives it the features of 6.0."""

USUAL = [t for t in TARGETS if t.number >= 50 and t == t.current and t.number != 82]
"""The targets worth naming: from sm_50 up, without old names and GPUs that were never sold."""


class Option(NamedTuple):
    """A least version together with any one of some targets; no targets means every one."""

    version: Version = Version(1, 0)
    targets: tuple[Target, ...] = ()

    def has_target(self, target: Target) -> bool:
        """Whether the target will do."""
        for each in self.targets:
            if target.has(each):
                return True
        return not self.targets

    def __str__(self) -> str:
        version = [f"ptx {self.version}"] * (self.version > Version(1, 0))
        return ", ".join(filter(None, [*version, " | ".join(map(str, self.targets))]))


class Need(NamedTuple):
    """One of `options` must hold; if `removed`, none may. `cause` is what asks for it."""

    options: tuple[Option, ...]
    removed: bool = False
    cause: tuple[str, ...] = ()
    advice: str | None = None

    def met(self, version: Version, target: Target) -> bool:
        """Whether a module with this header may use the feature."""
        version = _ALIASES.get(version, version)
        for option in self.options:
            if version >= option.version and option.has_target(target):
                return not self.removed
        return self.removed

    def __str__(self) -> str:
        return ("removed in " if self.removed else "") + " or ".join(map(str, self.options))


def parse_options(text: str, groups: Mapping[str, str]) -> tuple[Option, ...]:
    """Read `ptx 8.6, sm_100a | sm_101a or ptx 8.8, sm_100f`; `groups` names lists of targets."""
    words = text.replace("|", " | ").replace(",", " , ").split()
    return _options(" ".join(map(groups.get, words, words)))


@cache
def _options(text: str) -> tuple[Option, ...]:
    options = []
    for alternative in text.split(" or "):
        version, targets = Option()
        for part in map(str.strip, alternative.split(",")):
            if part.startswith("ptx "):
                version = Version.parse(part[4:])
            else:
                targets = tuple(map(_target, part.split("|")))
        options.append(Option(version, targets))
    return tuple(options)


def _target(name: str) -> Target:
    target = Target.named(name.strip())
    if target is None:
        raise ValueError(f"the ISA table names an unknown target, `{name}`")
    return target


def least_versions(needs: Iterable[Need]) -> dict[Target, Version]:
    """Each target that can meet all the needs, with the least version at which it does."""
    return dict(_least_versions(frozenset(Need(need.options, need.removed) for need in needs)))


@cache
def _least_versions(needs: frozenset[Need]) -> dict[Target, Version]:
    steps = {option.version for need in needs for option in need.options} & VERSIONS.keys()
    found = {}
    for target, floor in TARGETS.items():
        for version in sorted({floor, *(step for step in steps if step > floor)}):
            if all(need.met(version, target) for need in needs):
                found[target] = version
                break
    return found


def least_targets(homes: dict[Target, Version]) -> list[Target]:
    """The targets among these whose features no other of them brings along."""
    current = [
        target for target in homes if target == target.current or target.current not in homes
    ]
    return [
        target
        for target in current
        if not any(other != target and target.has(other) for other in current)
    ]


def describe_homes(homes: dict[Target, Version]) -> str:
    """Targets and their least versions, as prose: `sm_80 and later with PTX 7.0`."""
    homes = {target: version for target, version in homes.items() if target in USUAL}
    parts = []
    for least in least_targets(homes):
        above = [target for target in USUAL if target.has(least)]
        lacking = [target for target in above if target not in homes]
        reach = {"": " and later", "f": " and its family", "a": ""}[least.suffix]
        if lacking:
            last = max(target for target in above if target in homes)
            reach = f" to {last}" if last < min(lacking) else f"{reach}, but not {min(lacking)}"
        parts.append(f"{least}{reach} (PTX {homes[least]})")
    return ", ".join(parts) or "no target from sm_50 up"
