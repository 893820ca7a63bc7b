"""Which files `check` reads, and what it says of the parts that it could not analyse."""

import json
import os
import random
from pathlib import Path

import pytest

from ptxtool.parser.limits import MAX_FILE_SIZE

WRONG = '__global__ void k() { asm volatile("bar.sync 16;" ::: "memory"); }\n'
RIGHT = WRONG.replace("16", "1")
UNKNOWN = "__global__ void j() {\n  asm volatile(FROM_ANOTHER_FILE);\n}\n"
KERNEL = """\
from elsewhere import SIZE
from ptxtool import Array, f32, kernel

@kernel
def k(x: Array[f32]):
    x[SIZE] = 1.0
"""


def test_each_skipped_part_has_its_place_and_reason(cli, lay, monkeypatch, tmp_path):
    monkeypatch.delenv("PTXTOOL_NO_CACHE", raising=False)
    monkeypatch.setenv("PTXTOOL_CACHE_DIR", str(tmp_path / "cache"))
    lay({"a.cu": RIGHT + UNKNOWN, "b.py": KERNEL, "c.ptx": ""})
    first, cached = (cli("check", "--show-skipped", "--format", "json") for _ in range(2))
    assert (first.stdout, first.stderr) == (cached.stdout, cached.stderr)
    assert [each["file"] for each in json.loads(first.stdout)] == ["c.ptx"]
    statement, kernel, file, summary = first.stderr.splitlines()
    assert statement.startswith("a.cu:3:") and " skipped asm statement: " in statement
    assert kernel.startswith("b.py:6:7: skipped kernel: ") and "SIZE" in kernel
    assert file == "c.ptx:1:1: skipped file: this file is empty"
    assert summary.endswith(
        "Checked 1 asm statement. Not analysed: 1 asm statement, 1 kernel, 1 file."
    )
    assert cli("check", "--format", "json").stderr == f"{summary}\n"


@pytest.mark.parametrize("suffix", [".inl", ".inc", ".cc", ".CPP", ".c", ".h++", ".tpp", ".impl"])
def test_the_usual_suffixes(found, lay, suffix):
    lay({f"k{suffix}": WRONG, "k.txt": WRONG})
    assert found() == found(f"k{suffix}") == [(f"k{suffix}", "constant-range")]


def test_an_instruction_is_not_taken_for_a_file(cli):
    assert [cli("explain", each).exit_code for each in ("add.cc", "atom.inc")] == [0, 0]


def test_more_suffixes_by_a_setting(cli, found, lay, monkeypatch, tmp_path):
    monkeypatch.delenv("PTXTOOL_NO_CACHE", raising=False)
    monkeypatch.setenv("PTXTOOL_CACHE_DIR", str(tmp_path / "cache"))
    # To PTX's lexer, the comment would be inside a string.
    hidden = "char q = '\"'; " + WRONG.rstrip() + ' // ptxtool: ignore[constant-range] "\n'
    lay({"a/k.cu.in": WRONG, "a/hidden.cu.in": hidden, "a/k.in": WRONG, "b/k.cu.in": WRONG})
    assert found("a/k.cu.in") == [("a/k.cu.in", "not-ptx")]
    lay({"a/ptxtool.toml": 'cpp-suffixes = [".CU.in"]'})
    piped = found("-", "--stdin-filename", "a/k.cu.in", stdin=WRONG)
    assert found() == found("a/k.cu.in") == piped == [("a/k.cu.in", "constant-range")]
    lay({"a/k.cu.in": RIGHT.replace("1;", "1")})
    lay({"a/k.cu": RIGHT.replace("1;", "1")})
    assert "Fixed 2." in cli("check", "a", "--fix").stderr
    assert Path("a/k.cu.in").read_text() == Path("a/k.cu").read_text() == RIGHT


def test_data_under_a_suffix_of_cpp_gives_no_finding(cli, lay):
    noise = random.Random(0).randbytes(20_000)
    lay({"blob.inc": noise + b'\nasm("oops %0;" : "=r"(x));' + noise, "empty.cpp": ""})
    assert cli("check").output == "Checked 2 files: no findings.\n"
    lay({"table.inc": b"1, " * 10_000})
    os.truncate("table.inc", MAX_FILE_SIZE + 1)
    done = cli("check", "table.inc")
    assert (done.exit_code, done.stdout, "Not analysed: 1 file" in done.stderr) == (0, "", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_wide_text_is_not_taken_for_data(found, lay, encoding):
    lay({"k.cpp": WRONG.encode(encoding)})
    assert found() == [("k.cpp", "constant-range")]


@pytest.mark.parametrize("flags", ["--ignore T002,P,V", "--select warning"])
@pytest.mark.parametrize(
    ("old", "new"), [("", ""), ("%fd1;\n}", "%f1;\n"), (".entry", ".entyr"), ("8.0", "99.9")]
)
def test_what_an_ignored_error_keeps_from_warnings_is_counted(cli, lay, bad, flags, old, new):
    lay({"k.ptx": bad.replace(old, new)})
    done = cli("check", *flags.split())
    assert done.exit_code == 0 and "Not analysed: 1 " in done.stderr
    assert "Not analysed" not in cli("check", "--select", "error").stderr


def test_so_is_an_asm_statement_whose_error_is_ignored(cli, lay):
    lay({"k.cu": WRONG.replace("\n", " // ptxtool: ignore[constant-range]\n") + RIGHT})
    assert cli("check").stderr.endswith("Not analysed: 1 asm statement.\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.cu", RIGHT + "/* oops\n" + WRONG),
        ("k.cu", f"// \u8868\n{WRONG}".encode("shift-jis")),
        ("k.py", 'tl.inline_asm_elementwise("bar.sync 16;", "=r")\n'.encode("utf-16")),
    ],
)
def test_asm_that_cannot_be_read_is_counted(cli, lay, name, content):
    lay({name: content, "fine.cu": RIGHT + '// a /* b\nconst char* c = "/*";\n'})
    assert cli("check").stderr.endswith("Not analysed: 1 file.\n")


def test_a_run_with_no_rule_says_so(cli, lay, bad):
    lay({"k.ptx": bad, "ptxtool.toml": "select = []"})
    assert "no rule is selected" in cli("check").stderr
