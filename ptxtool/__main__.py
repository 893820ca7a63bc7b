"""The `ptxtool` command, and `python -m ptxtool`."""

import gc
import sys


def main() -> None:
    """Run the command line."""
    if sys.argv[1:2] == ["check"]:
        # Imports and the IR make many objects and next to no garbage; it collects between files.
        gc.disable()
    from ptxtool import cli

    cli.main()


if __name__ == "__main__":
    main()
