"""The targets and ISA versions that the packaged LLVM knows, and the nearest to any other."""

from typing import NamedTuple

from ptxtool.ir import TARGETS, VERSIONS, Target, Version

LLVM_VERSIONS = [v for v in VERSIONS if (3, 2) <= v <= (9, 0) and v != (5, 1)]
LLVM_TARGETS = [t for t in TARGETS if t.number >= 20 and t.number not in (82, 101, 107)]

_STAND_INS = {82: 80, 107: 100}


class Machine(NamedTuple):
    """What LLVM is asked to compile for."""

    target: Target
    version: Version

    @classmethod
    def nearest(cls, target: Target, version: Version) -> "Machine":
        """A machine whose code is valid for that target, under that version or its own."""
        if target.number == 101 and version >= (9, 0):
            target = target.current
        known = Target(_STAND_INS.get(target.number, max(target.number, 20)), target.suffix)
        least = max(version, known.least_version)
        return cls(known, next((v for v in LLVM_VERSIONS if v >= least), LLVM_VERSIONS[-1]))

    @property
    def features(self) -> str:
        """The version as LLVM spells it."""
        return f"+ptx{self.version.major}{self.version.minor}"

    def has(self, number: int, version: tuple[int, int] = (0, 0)) -> bool:
        """Whether it is at least that architecture and that version."""
        return self.target.number >= number and self.version >= version
