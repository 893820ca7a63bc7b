"""Launches a program on the emulator or the GPU."""


class LaunchError(ValueError):
    """A launch is refused before it starts: its arguments or its shape are wrong."""
