"""Where the data files are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

GRAMMAR = _PACKAGE.parent / "grammar"
"""The `grammar/` folder: beside the package in a checkout, inside it in a wheel."""
if (_PACKAGE / "grammar").is_dir():
    GRAMMAR = _PACKAGE / "grammar"
