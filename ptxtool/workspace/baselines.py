"""The file in which a build's measures are stored, for a later build to be compared with."""

import json
import math
from pathlib import Path
from typing import TypeAlias

from ptxtool.workspace import UsageError

BASELINE_VERSION = 1

Baseline: TypeAlias = dict[tuple[str, str], dict[str, float | None]]
"""The measures of each kernel, by its name and GPU."""

WORSE = {
    "registers": +1,
    "spill_stores": +1,
    "spill_loads": +1,
    "stack": +1,
    "shared": +1,
    "constant": +1,
    "instructions": 0,
    "occupancy": -1,
}
"""The measures in a baseline, each with the direction of change that fails the build."""


def baseline_text(baseline: Baseline) -> str:
    """The JSON that `read_baseline` takes."""
    kernels = [{"name": name, "arch": arch, **each} for (name, arch), each in baseline.items()]
    return json.dumps({"version": BASELINE_VERSION, "kernels": kernels}, indent=2) + "\n"


def _figure(measure: str, stored: float | None) -> float | None:
    """Raises `ValueError` or `TypeError` for what no build can have measured."""
    if stored is None and measure in ("spill_stores", "spill_loads", "stack"):
        return None
    if stored is None or not 0 <= stored < math.inf:
        raise ValueError(measure)
    return stored


def maker_of(data: bytes) -> str | None:
    """The command whose baseline this is, if it is one."""
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError):
        return None
    keys = set(stored) if isinstance(stored, dict) else set()
    makers = {"build": "kernels", "check": "findings"}
    return next((maker for maker, key in makers.items() if {"version", key} <= keys), None)


def refuse_other_kind(path: str | Path, data: bytes, command: str | None) -> None:
    """Raise `UsageError` if the data is a baseline, but not of this command."""
    if (maker := maker_of(data)) and maker != command:
        why = f"not of `{command}`" if command else "which the output would overwrite"
        raise UsageError(f"{path} is a baseline of `{maker}`, {why}")


def read_baseline(path: Path) -> Baseline:
    """Raises `OSError`, or `UsageError` if the file is not a baseline that we know."""
    data = path.read_bytes()
    refuse_other_kind(path, data, "build")
    try:
        stored = json.loads(data)
        version = stored["version"]
        if version == BASELINE_VERSION:
            baseline = {
                (str(each["name"]), str(each["arch"])): {
                    measure: _figure(measure, each[measure]) for measure in WORSE
                }
                for each in stored["kernels"]
            }
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(f"{path} is not a baseline; save one in a new file") from None
    if version != BASELINE_VERSION:
        ours = f"this ptxtool reads {BASELINE_VERSION}"
        raise UsageError(f"{path} is a baseline of version {version!r}, and {ours}")
    if len(baseline) < len(stored["kernels"]):
        raise UsageError(f"{path} has a kernel twice for one GPU; remove one of the two")
    return baseline


def to_replace(path: Path) -> Baseline:
    """What a file holds that a baseline is to be saved in. Raises `UsageError` if it is none."""
    if not (path.is_file() and (data := path.read_bytes())):
        return {}
    if not maker_of(data):
        raise UsageError(f"{path} is not a baseline, so `--save-baseline` will not replace it")
    return read_baseline(path)
