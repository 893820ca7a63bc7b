"""Where the data files are."""

import os

PACKAGE = os.path.dirname(__file__)

GRAMMAR = os.path.join(PACKAGE, "grammar")
"""The `grammar/` folder: inside the package in a wheel, beside it in a checkout."""
if not os.path.isdir(GRAMMAR):
    GRAMMAR = os.path.join(os.path.dirname(PACKAGE), "grammar")


def grammar_text(*path: str) -> str:
    """A file under `grammar/`, with LF for its line ends."""
    with open(os.path.join(GRAMMAR, *path), "rb", buffering=0) as file:
        text = file.read().decode()
    return text.replace("\r\n", "\n") if "\r" in text else text


def grammar_files(folder: str) -> list[str]:
    """The names in a folder under `grammar/`, in order."""
    return sorted(os.listdir(os.path.join(GRAMMAR, folder)))
