import json
import os
import pty
import subprocess
import termios
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """An empty current folder."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def good(root):
    return (root / "examples" / "saxpy.ptx").read_text()


@pytest.fixture(scope="session")
def bad():
    """One `operand-width` error, at 9:23 to 9:27."""
    return (
        ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\n"
        "    .reg .f32 %f<4>;\n    .reg .f64 %fd1;\n    ret;\n    add.f32 %f3, %f1, %fd1;\n}\n"
    )


@pytest.fixture(scope="session")
def fixable(good):
    """`good` without two of its semicolons."""
    return good.replace("%ntid.x;", "%ntid.x").replace("[n];", "[n]")


@pytest.fixture
def lay():
    """Writes files, given by name, with their folders."""

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def found(cli):
    """Each finding of `check` as (file, rule name)."""

    def run(*arguments, **keywords):
        done = cli("check", "--format", "json", *arguments, **keywords)
        assert done.exit_code in (0, 1), done.stderr
        return [(each["file"], each["name"]) for each in json.loads(done.stdout)]

    return run


@pytest.fixture
def on_terminal(installed):
    """What the installed command writes to a terminal that is 80 columns wide."""

    def run(*arguments, env=None):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        process = subprocess.Popen(
            [installed.program, *arguments],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm"} | (env or {}),
        )
        os.close(theirs)
        written = b""
        try:
            while chunk := os.read(ours, 65536):
                written += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
        os.close(ours)
        process.wait()
        return written.decode().replace("\r\n", "\n")

    return run
