"""Finding and running NVIDIA's assembler."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ptxtool.toolchain import ToolError


def in_wheels(pattern: str) -> Iterator[Path]:
    """Files of NVIDIA's installed wheels that match a pattern, such as `cu13/bin/ptxas`."""
    suffix = ".exe" if sys.platform == "win32" else ""
    for root in sys.path:
        yield from sorted(Path(root, "nvidia").glob(pattern + suffix), reverse=True)


def find_ptxas() -> Path:
    """The assembler: `PTXTOOL_PTXAS`, else the installed wheel's, else the one on `PATH`."""
    if named := os.environ.get("PTXTOOL_PTXAS"):
        if found := shutil.which(named):
            return Path(found).absolute()
        raise ToolError(
            f"PTXTOOL_PTXAS names `{named}`, which is not a program",
            "point it at a ptxas, or unset it to use the one installed with ptxtool",
        )
    if path := next(in_wheels("cu[0-9]*/bin/ptxas"), None) or shutil.which("ptxas"):
        return Path(path).absolute()
    raise ToolError(
        "ptxas was not found",
        "run `pip install nvidia-cuda-nvcc` (Linux and Windows), or set PTXTOOL_PTXAS",
    )
