"""Files as people have them, through every command."""

import subprocess
from pathlib import Path

import pytest

KERNEL = """\
// a
.version 8.0
.target sm_80
.address_size 64

.visible .entry k(.param .u64 out)
{
    .reg .b64 %rd;
    .pragma "nounroll";
    ld.param.u64 %rd, [out];
    st.global.u32 [%rd], 77;
    ret;
}
"""
BANNER = "\nFatbin ptx code:\n================\narch = sm_80\ncode version = [8,0]\n\n"
STORAGE = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "latin-1": lambda text: text.replace("// a", "// caf\xe9\x85").encode("latin-1"),
    "shift-jis": lambda text: text.replace("// a", "// \u8868\u793a").encode("shift-jis"),
    "scripts": lambda text: text.replace("// a", "// \u5185\u6838\u2028\u05d0 \U0001f680").encode(),
    "nul": lambda text: text.encode() + b"\0",
    "no final newline": lambda text: text.strip().encode(),
    "listing": lambda text: (BANNER + text).encode(),
    "listing by PowerShell": lambda text: (BANNER + text).replace("\n", "\r\n").encode("utf-16"),
}
PASTED = KERNEL.replace('"nounroll"', "\u201cnounroll\u201d").replace("    ", "\xa0\xa0")
NAME = "caf\xe9 \xe0/my k.PTX"


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_every_command_reads_it_as_a_clean_file(cli, lay, assemble, store):
    lay({NAME: KERNEL})
    clean = cli("lower", NAME).stdout
    lay({NAME: store(KERNEL)})
    assert cli("lower", NAME).stdout == clean != ""
    assert "[77]" in cli("run", NAME, "--device", "cpu", "-a", "zeros:u32:1").stdout
    assert cli("build", NAME, "-o", "k.cubin").exit_code == 0
    lay({NAME: store(KERNEL.replace("ret;", "ret  ;"))})
    assert cli("fmt").exit_code == cli("check", "--fix").exit_code == 0
    assert b"    ret;" in Path(NAME).read_bytes()
    assemble(Path(NAME).read_bytes(), "sm_80")


@pytest.mark.parametrize("store", [STORAGE["cr"], STORAGE["utf-16"]], ids=["cr", "utf-16"])
def test_cuda_gives_the_same_findings(cli, lay, store):
    text = (
        '#define F \\\n asm("rett;")\n__device__ void f() {\n asm(R"({ // a\n exitt; })");\n'
        ' asm("ex\\\nit; trapp;");\n}\n'
    )
    outputs = []
    for data in (text, store(text)):
        lay({"k.cu": data})
        outputs.append(cli("check", "--format", "concise").stdout)
    assert outputs[0] == outputs[1]
    assert "exitt" in outputs[0] and "trapp" in outputs[0]


def test_pasted_characters_are_named_and_built(cli, lay, found):
    lay({"k.ptx": PASTED})
    assert found() == [("k.ptx", "stray-character")]
    assert "no-break space" in cli("lower", "k.ptx").stderr
    assert cli("build", "k.ptx").exit_code == 0
    lay({"k.ptx": PASTED.replace("ret;", "rett;")})
    assert "k.ptx:12:3" in cli("build", "k.ptx").stderr


@pytest.fixture
def listing(cli, lay, ptxas):
    """What cuobjdump prints for three modules, two of them with the same kernel."""
    text = ""
    for module in (KERNEL, KERNEL.replace("sm_80", "sm_90"), KERNEL.replace(" k(", " other(")):
        assert cli("build", "-", "-o", "k.fatbin", stdin=module).exit_code == 0
        command = [ptxas.with_name("cuobjdump"), "-ptx", "k.fatbin"]
        text += subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return text


def test_fix_gives_each_module_of_a_listing_a_file(cli, lay, listing, assemble, found):
    lay({"all.ptx": listing.replace("ret;", "ret").encode("utf-16")})
    done = cli("check", "--fix")
    assert (done.exit_code, done.stderr.count("Wrote")) == (0, 2)
    parts = [Path(f"all{n}.ptx").read_text() for n in ("", ".2", ".3")]
    assert "".join(parts).replace("// ", "") == listing.replace("// ", "")
    assert [b"other" in assemble(each) for each in parts] == [False, False, True]
    assert found() == []


def test_a_listing_is_split_only_if_asked_and_over_nothing(cli, lay, listing):
    lay({"all.ptx": listing, "all.3.ptx": "mine"})
    assert cli("check", "all.ptx", "--fix", "--ignore", "encoding").exit_code == 0
    done = cli("check", "all.ptx", "--fix")
    assert (done.exit_code, "all.3.ptx" in done.stderr) == (2, True)
    assert {p.name: p.read_text() for p in Path().glob("*.ptx")} == {
        "all.ptx": listing,
        "all.3.ptx": "mine",
    }


def test_build_says_which_modules_it_leaves_out(cli, lay, listing):
    lay({"all.ptx": listing})
    assert "sm_86 takes 2 of the 3 modules" in cli("build", "all.ptx", "--arch", "sm_86").stderr


@pytest.mark.parametrize("command", ["check", "fmt", "lower", "build", "run", "lift", "explain"])
def test_every_command_names_what_is_not_ptx(cli, lay, assemble, command):
    for data, words in [
        (assemble(KERNEL), "cubin"),
        (b"\x50\xed\x55\xba\1\0", "a fatbin"),
        (b"; ModuleID = 'a'\n", "LLVM IR"),
        (b"BC\xc0\xde\x35\x14\0\0", "LLVM bitcode"),
        (KERNEL.replace("// a", "#define N 4").encode(), "preprocessor"),
    ]:
        lay({"k.ptx": data})
        done = cli(command, "k.ptx")
        assert (done.exit_code, words in done.output) == (1, True), done.output


def test_each_module_of_a_listing_keeps_its_ignore_file_comment(cli, lay):
    unset = ".version 8.0\n.target sm_80\n.shared .b32 s;\n"
    unset += ".entry k() { .reg .b32 a; st.shared.b32 [s], a; }\n"
    lay({"plain.ptx": unset, "l.ptx": "// ptxtool: ignore-file[warning]\n" + (BANNER + unset) * 2})
    assert "warning[" in cli("check", "plain.ptx").stdout
    assert cli("check", "--fix", "l.ptx").exit_code == 0
    assert cli("check", "l.ptx", "l.2.ptx").exit_code == 0


def test_a_banner_in_a_block_comment_is_a_comment(cli, lay, assemble):
    comment = f"/*{BANNER}// Fatbin ptx code:\n// Fatbin ptx code:\n*/\n"
    lay({NAME: comment + KERNEL})
    assert assemble(comment + KERNEL, "sm_80")
    assert (cli("check", NAME).exit_code, cli("fmt", NAME).exit_code) == (0, 0)
    assert Path(NAME).read_text().startswith(comment)


def test_line_ends_that_were_converted_twice_still_end_comments_after_fmt(cli, lay):
    lay({"k.ptx": KERNEL.replace("\n", "\r\r\n")})
    assert cli("fmt").exit_code == cli("fmt", "--check").exit_code == 0
    data = Path("k.ptx").read_bytes()
    assert data.startswith(b"// a\r\n") and data.count(b"\r") == data.count(b"\r\n")


def test_a_byte_of_another_encoding_is_named_as_one(cli, lay):
    lay({"k.ptx": KERNEL.replace("    ret", "\xa0ret").encode("cp1252")})
    assert "the byte 0xA0, which is neither ASCII nor UTF-8" in cli("check").stdout
