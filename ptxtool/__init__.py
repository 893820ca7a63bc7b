"""Check, lower, build and run NVIDIA PTX, with or without a GPU.

The names exported here and by `ptxtool.builder` are the public API; every other module is
internal. Each name is imported on first use, so that `import ptxtool` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ptxtool.api.build import build as build
    from ptxtool.api.build.result import Build as Build
    from ptxtool.api.build.result import KernelReport as KernelReport
    from ptxtool.api.check import check as check
    from ptxtool.api.load import parse as parse
    from ptxtool.api.lower import lower as lower
    from ptxtool.api.run import run as run
    from ptxtool.diagnostics import Diagnostic as Diagnostic
    from ptxtool.diagnostics import PtxError as PtxError
    from ptxtool.diagnostics import Severity as Severity
    from ptxtool.runtime.buffers import TensorMap as TensorMap
    from ptxtool.toolchain import ToolError as ToolError

__version__ = "0.1.0"

_EXPORTS = {
    "ptxtool.api.build": "build",
    "ptxtool.api.build.result": "Build KernelReport",
    "ptxtool.api.check": "check",
    "ptxtool.api.load": "parse",
    "ptxtool.api.lower": "lower",
    "ptxtool.api.run": "run",
    "ptxtool.diagnostics": "Diagnostic PtxError Severity",
    "ptxtool.runtime.buffers": "TensorMap",
    "ptxtool.toolchain": "ToolError",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # Hidden, so that a type checker still reports a misspelt name.
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'ptxtool' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__():
        return [*__all__, "__version__"]
