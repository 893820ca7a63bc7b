"""What the reader refuses. All are far above what compilers emit; docs/input.md states them."""

MAX_FILE_SIZE = 256 * 2**20
"""Bytes in one file."""

MAX_NESTING = 2000
"""Scopes inside one another."""

MAX_DEPTH = 200
"""Brackets and operators that are open at once within one statement."""

MAX_TARGETS = 100_000
"""Labels that `.branchtargets L<N>` may stand for."""

MAX_ERRORS = 200
"""Syntax errors in one file, after which the rest is not read."""
