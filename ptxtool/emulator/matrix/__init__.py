"""The matrix instructions. Importing this registers those that a warp runs by itself."""

from ptxtool.emulator.matrix import mma, moves

__all__ = ["mma", "moves"]
