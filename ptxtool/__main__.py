"""The `ptxtool` command, and `python -m ptxtool`."""

import gc
import os
import sys
from importlib import import_module
from types import ModuleType


def _import_dataclasses_lightly() -> None:
    """Let `dataclasses` import `inspect`, which is slow, only if it comes to use it."""
    stand_in = ModuleType("inspect")

    def withdraw() -> None:
        if sys.modules.get("inspect") is stand_in:
            del sys.modules["inspect"]

    def real(name: str) -> object:
        withdraw()
        return getattr(import_module("inspect"), name)

    vars(stand_in)["__getattr__"] = real
    sys.modules.setdefault("inspect", stand_in)
    import_module("dataclasses")
    withdraw()


def main() -> None:
    """Run the command line."""
    checking = sys.argv[1:2] == ["check"]
    if checking:
        # Imports and the IR make many objects and next to no garbage; it collects between files.
        gc.disable()
        _import_dataclasses_lightly()
    from ptxtool import cli

    try:
        cli.main()
    except SystemExit as done:
        if checking and isinstance(done.code, int):
            # Its output is flushed and it holds nothing else, so Python need not take itself apart.
            os._exit(done.code)
        raise


if __name__ == "__main__":
    main()
