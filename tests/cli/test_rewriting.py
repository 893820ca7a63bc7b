"""`--fix` and `fmt` keep a file's meaning, and leave other files alone."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import ptxtool

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"
OTHERS = {
    "notes.md": "Start with \u201c.version\u201d \u2013 always.\n",
    "versions.csv": "\ufeff.version,year\r\n8.0,2022\r\n",
    "find.sh": "#!/bin/sh\ngrep .version\xa0*.ptx\n",
    "Makefile": "all:\n\techo .version \u2212 done\n",
    "book.ptx": "<pretext>A \u201c.version 8.0\u201d\n.target sm_80</pretext>\n",
    "licence.h": "/*  Only a comment. */   \n\n\n\n// .version\n",
    "empty.c": "//  .version   \n\n\n\n// the end",
}


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("command", ["check --fix", "fmt"])
def test_a_file_that_is_not_ptx_is_left_alone(cli, lay, command, name):
    lay({name: OTHERS[name]})
    cli(*command.split(), name)
    assert Path(name).read_bytes() == OTHERS[name].encode()
    assert "would fix" not in cli("check", name).stderr


def test_ptx_under_another_suffix_is_fixed(cli, lay, good, fixable):
    lay({"k.ptx.in": fixable})
    assert cli("check", "--fix", "k.ptx.in").exit_code == 0
    assert Path("k.ptx.in").read_text() == good


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_stray_cr_does_not_end_a_comment(cli, lay, assemble, ending):
    text = HEAD + (
        ".visible .entry k(.param .u64 p)\n{\n.reg .b64 a;\nld.param.u64 a, [p];\n"
        "st.global.u32 [a], 1;  // was:\rst.global.u32 [a], 2;\n}\n"
    )
    text = text.replace("\n", ending)
    lay({"k.ptx": text, "broken.ptx": text.replace("[p];", "[p]")})
    x = np.zeros(1, np.uint32)
    ptxtool.run(Path("k.ptx"), x, device="cpu")
    assert x.tolist() == [1]
    assert cli("check", "k.ptx").exit_code == 0

    def code(text):
        return ptxtool.build(text).cubin

    plain = re.sub("//[^\n]*", "", text)
    assert assemble(text, "sm_80") == assemble(plain, "sm_80")
    assert cli("fmt", "k.ptx").exit_code == cli("check", "--fix", "broken.ptx").exit_code == 0
    for source in (text, Path("k.ptx"), Path("broken.ptx")):
        assert code(source) == code(plain)


def scattered(chance):
    """A kernel with a finding for each `%uNx`, with line breaks and ignore comments anywhere."""
    words = [".visible .entry k", "(", ".param .u64 p", ")", "{", ".reg .b32 a,", "b;"]
    for n in range(0, 12, 2):
        words += chance.choice([[], [], [f"L{n}:"], [".loc 1 2 3\n"], ["{", "ret;", "}"]])
        words += ["add.u32", "a,", f"%u{n}x,", f"%u{n + 1}x", ";"]
    comment = "ptxtool: ignore[undeclared-name]"
    gaps = [" "] * 14 + ["\n"] * 4 + [" // a remark\n", "\n\n"]
    gaps += [f" // {comment}\n", f"\n// {comment}\n", f" /* {comment} */ "]
    return HEAD + '.file 1 "k.cu"\n' + "".join(each + chance.choice(gaps) for each in [*words, "}"])


def test_fmt_keeps_an_ignore_comment_on_what_it_covered(cli):
    def names(text):
        return [each.span.text for each in ptxtool.check(text, select="undeclared-name")]

    def code(text):
        return "".join(re.sub(r"//.*|/\*.*?\*/", "", text).split())

    chance, counts = random.Random(0), set()
    for _ in range(300):
        text = scattered(chance)
        formatted = cli("fmt", "-", stdin=text).stdout
        assert names(formatted) == names(text), text
        assert code(formatted) == code(text), text
        assert formatted.count("ignore[") == text.count("ignore[")
        assert cli("fmt", "-", stdin=formatted).stdout == formatted, text
        counts.add(len(names(text)))
    assert len(counts) > 8


def test_a_covered_line_of_one_statement_is_formatted(cli):
    text = HEAD + ".entry k() {\n\tmov.u32\ta,1; // ptxtool: ignore[V]\n}\n"
    assert "\n    mov.u32 a, 1;  // ptxtool: ignore[V]\n" in cli("fmt", "-", stdin=text).stdout


DECLARES = '__device__ void f(int v) { asm volatile(".reg .u32 t; mov.u32 t, %0;@" :: "r"(v));'
READS = " st.shared.u32 [t], t;"


@pytest.mark.parametrize(
    ("own", "rest", "braced"),
    [
        (READS, "}", True),
        (READS, "int t = 0; g(t); }", True),
        ("", "}", False),
        (READS, "USE(t, v); }", False),
        (READS, 'asm volatile("add.u32 t, t, " STEP ";"); }', False),
        (READS, '}\n#define NAME "t"', False),
        (READS, 'use(t); }\n#define use(n) asm volatile("not.b32 " #n ", 0;")', False),
    ],
)
def test_braces_go_only_round_a_declaration_that_nothing_else_may_use(cli, lay, own, rest, braced):
    lay({"k.cu": DECLARES.replace("@", own) + rest + "\n"})
    done = cli("check", "--fix", "--select", "asm-unscoped-declaration", "k.cu")
    assert ('"{ .reg' in Path("k.cu").read_text(), done.exit_code) == (braced, int(not braced))


@pytest.mark.parametrize(
    ("name", "quote"),
    [
        ("k.py", '"""\n# {}\n"""\n'),
        ("k.py", "text = f'''{{1}}\n# {}'''\n"),
        ("k.cu", 'auto text = R"x(\n// {}\n)x";\n'),
        ("k.cu", 'auto text = "\\\n// {}";\n'),
        ("k.cu", "int n = 1'000; auto text = \"' // {}\";\n"),
    ],
)
def test_an_ignore_comment_in_a_string_is_not_one(found, lay, name, quote):
    mark, code = {
        "k.py": (
            "#",
            "from ptxtool import kernel, ptx\n@kernel\ndef k():\n    ptx('nonesuch')()\n",
        ),
        "k.cu": ("//", '__device__ void f() { asm volatile("nonesuch.u32;"); }\n'),
    }[name]
    words = "ptxtool: ignore-file[error]"
    lay({name: quote.format(words) + code})
    assert len(found(name)) == 1
    lay({name: f"{quote.format('')}{mark} {words}\n{code}"})
    assert found(name) == []


def test_a_fix_never_ends_the_string_that_it_is_in(cli, lay):
    text = '__device__ void f() { asm volatile(".pragma \u201cnounroll\u201d;"); }'
    lay({"k.cu": text})
    assert cli("check", "--fix", "k.cu").exit_code == 1
    assert Path("k.cu").read_text() == text


def test_escapes_in_a_constraint_are_read(found, lay):
    lay({"k.cu": r'__device__ void f(int &x) { asm("mov.b32 %0, 1;" : "\075r"(x)); }'})
    assert found("k.cu") == []


@pytest.mark.parametrize(
    ("program", "fixed"),
    [
        ("PATCHES = {ASM: 'x += y;'}", False),
        ("OLD, NEW = ASM, ''\nsource.replace(OLD, NEW)", False),
        ("BAD = [ASM]\nany(each in source for each in BAD)", False),
        ("SOURCE = '__device__ void f(int& x, int y) {' ASM '}'", True),
    ],
)
def test_cpp_in_a_python_string_is_fixed_only_in_a_definition(cli, lay, program, fixed):
    text = program.replace("ASM", """'asm("add.u32 %0,%0,%1;" : "=r"(x) : "r"(y));'""")
    lay({"k.py": text})
    cli("check", "--fix")
    assert Path("k.py").read_text() == (text.replace("=r", "+r") if fixed else text)


def test_what_a_default_turns_off_is_still_read_and_kept_working(cli, lay):
    text = """\
#ifndef WIDE
#define WIDE 0
#endif
__global__ void k(int* o) {
  asm volatile(".reg .b32 t; mov.b32 t, 1; mov.b32 %0, t;" : "=r"(o[0]));
#if WIDE
  asm volatile("add.u32 %0, t, t;" : "=r"(o[1]));
#endif
}
"""
    lay({"right.cu": text, "wrong.cu": text.replace("t, t;", "t;")})
    assert "Not analysed: 1 asm statement" in cli("check", "wrong.cu").stderr
    cli("check", "--fix", "right.cu")
    assert Path("right.cu").read_text() == text
