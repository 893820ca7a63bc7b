"""The pipelines, one to a file. The command line and Python users share them; none prints."""


class UsageError(ValueError):
    """An option, an argument or a configuration file is wrong, not the code to be worked on."""
