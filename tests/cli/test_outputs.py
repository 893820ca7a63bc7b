"""No command's output replaces an input, a settings file or another output."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

RUN = "run k.ptx -a s32:1 -a f32:1 -a x.npy -a y=x.npy --save"
WRITERS = ["lower k.ptx -o", "lift k.ptx -o", "build k.ptx -o", "build k.ptx --save-baseline", RUN]


@pytest.fixture(autouse=True)
def project(lay, good):
    lay({"k.ptx": good, "shared/real.toml": "version = 1\n", "pyproject.toml": "[project]\n"})
    Path("ptxtool.toml").symlink_to("shared/real.toml")
    Path("soft").symlink_to("k.ptx")
    Path("here").symlink_to(".")
    os.link("k.ptx", "hard")
    np.save("x.npy", np.zeros(1, np.float32))


def contents():
    return {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize(
    "output",
    [
        "k.ptx",
        "shared/../k.ptx",
        "here/k.ptx",
        "soft",
        "hard",
        "shared/real.toml",
        "pyproject.toml",
    ],
)
def test_an_input_or_a_settings_file_is_never_replaced(cli, command, output):
    before = contents()
    done = cli(*command.split(), output)
    assert (done.exit_code, "would overwrite" in done.stderr) == (2, True)
    assert contents() == before


@pytest.mark.parametrize("command", WRITERS)
def test_an_earlier_result_is_replaced(cli, command):
    old = '{"version": 1, "kernels": []}' if "baseline" in command else "old"
    Path("old.out").write_text(old)
    assert cli(*command.split(), "old.out").exit_code == 0
    assert Path("old.out").read_bytes() != old.encode()


def test_a_header_replaces_only_one_that_was_built(cli):
    Path("mine.h").write_text("int mine;")
    assert [cli("build", "k.ptx", "-o", x).exit_code for x in ("k.h", "k.h", "mine.h")] == [0, 0, 2]
    assert Path("mine.h").read_text() == "int mine;"


def test_a_baseline_replaces_no_other_file(cli):
    Path("package.json").write_text("{}")
    before = contents()
    assert cli("build", "k.ptx", "--save-baseline", "package.json").exit_code == 2
    assert contents() == before


@pytest.mark.parametrize(
    "flags",
    [
        "-o new --save-baseline here/new",
        "-o new --save-baseline dangling",
        "--save-baseline k.cubin",
        "-o - --save-baseline -",
        "--baseline base.json -o base.json",
        "--baseline base.json --save-baseline ./base.json",
        "--config other.toml -o other.toml",
    ],
)
def test_a_build_keeps_its_files_apart(cli, flags):
    assert cli("build", "k.ptx", "-o", os.devnull, "--save-baseline", "base.json").exit_code == 0
    Path("dangling").symlink_to("new")
    shutil.copy("ptxtool.toml", "other.toml")
    before = contents()
    done = cli("build", "k.ptx", *flags.split())
    assert (done.exit_code, "would overwrite" in done.stderr) == (2, True)
    assert contents() == before


def test_the_file_behind_stdin_is_an_input(installed, good):
    with Path("k.ptx").open() as source:
        done = installed("lift", "-", "-o", "k.ptx", stdin=source)
    assert (done.returncode, Path("k.ptx").read_text()) == (2, good)


def test_a_read_only_file_is_not_replaced(cli, monkeypatch):
    Path("k.ll").write_text("old")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Modes do not bind root.
    assert cli("lift", "k.ptx", "-o", "k.ll").exit_code == 2
    assert Path("k.ll").read_text() == "old"


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("output", ["other.ptx", "other.cu", "other.py", "link", "known.json"])
def test_source_code_and_baselines_are_replaced_only_by_their_like(cli, lay, command, output):
    lay(dict.fromkeys(["other.ptx", "other.cu", "other.py"], "old"))
    Path("link").symlink_to("other.cu")
    assert cli("check", "k.ptx", "--save-baseline", "known.json").exit_code == 0
    before = contents()
    like = (command, output) in [("build k.ptx -o", "other.ptx"), ("lift k.ptx -o", "other.py")]
    assert cli(*command.split(), output).exit_code == (0 if like else 2)
    assert (contents() != before) == like


BANNER = "Fatbin ptx code:\n================\narch = sm_80\n\n"


def test_a_baseline_does_not_replace_a_module_that_the_fix_wrote(cli, lay, good):
    lay({"l.ptx": BANNER + good + BANNER + good.replace("saxpy", "second")})
    assert cli("check", "--fix", "l.ptx", "--save-baseline", "l.2.ptx").exit_code == 2
    assert ".entry second" in Path("l.ptx").read_text() and not Path("l.2.ptx").exists()
    assert "name the others to `build`" in cli("check", "--fix", "l.ptx").stderr


@pytest.mark.parametrize("command", [["fmt"], ["check", "--fix"]])
def test_a_search_does_not_write_through_a_link(cli, lay, good, tmp_path, command):
    old = "\ufeff" + good.replace("    ", "  ")
    lay({"vendor/v.ptx": old, "shared/real.toml": 'exclude = ["vendor/"]'})
    lay({tmp_path / "outside" / "o.ptx": old, "own.ptx": old})
    targets = [Path("vendor/v.ptx"), tmp_path / "outside" / "o.ptx", Path("own.ptx")]
    for name, target in zip(["a.ptx", "b.ptx", "c.ptx"], targets, strict=True):
        Path(name).symlink_to(target)
    assert cli(*command).stderr.count("links to a file that the search left out") == 2
    cli(*command, "--force-exclude", "a.ptx")
    assert [each.read_bytes() == old.encode() for each in targets] == [True, True, False]
    cli(*command, "b.ptx")
    assert targets[1].read_bytes() != old.encode()


@pytest.mark.parametrize("command", WRITERS)
def test_the_suffixes_of_the_settings_are_source_code_too(cli, lay, command):
    lay({"shared/real.toml": 'cpp-suffixes = [".def"]', "a.def": "int x;"})
    assert cli(*command.split(), "a.def").exit_code == 2
    assert Path("a.def").read_text() == "int x;"


def test_the_baseline_of_the_settings_is_kept_even_if_it_is_damaged(cli, lay):
    lay({"shared/real.toml": 'baseline = "known.json"', "known.json": "<<<<<<< HEAD"})
    assert cli("build", "k.ptx", "-o", "known.json").exit_code == 2
    assert Path("known.json").read_text() == "<<<<<<< HEAD"
