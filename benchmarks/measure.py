"""The CPU time and peak memory of a command."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PTXTOOL = Path(sys.executable).with_name("ptxtool")

# A child's peak memory starts at its parent's, so a bare interpreter starts the command.
_LAUNCHER = """
import os, sys
child = os.posix_spawn(
    sys.argv[1], sys.argv[1:], os.environ,
    file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)],
)
_, status, used = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
_ENVIRONMENT = os.environ | {"PTXTOOL_NO_CACHE": "1", "PYTHONDONTWRITEBYTECODE": ""}


class Cost(NamedTuple):
    """User and system time, with that of child processes, and the most memory in use."""

    seconds: float
    megabytes: float


class CommandError(Exception):
    """A command did not end as expected, so its cost means nothing."""


def cost(*command, status=0, cache=None):
    """Run a command once. It has no cached results unless `cache` names their folder."""
    cached = {"PTXTOOL_NO_CACHE": "0", "PTXTOOL_CACHE_DIR": str(cache)} if cache else {}
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command],
        env=_ENVIRONMENT | cached,
        capture_output=True,
        text=True,
        errors="replace",
        check=True,
    )
    ended, seconds, peak = done.stdout.split()
    if int(ended) != status:
        words = " ".join(map(str, command))
        raise CommandError(f"`{words}` ended with {ended}: {done.stderr[-500:]}")
    return Cost(float(seconds), int(peak) / 2 ** (20 if sys.platform == "darwin" else 10))
