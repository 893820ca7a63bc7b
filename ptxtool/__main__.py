"""The `ptxtool` command, and `python -m ptxtool`."""

import gc
import os
import sys


def main() -> None:
    """Run the command line."""
    checking = sys.argv[1:2] == ["check"]
    if checking:
        # Imports and the IR make many objects and next to no garbage; it collects between files.
        gc.disable()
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
