"""`check`: its inputs, its exit status, `--fix`, the cache and the pool."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import ptxtool
from ptxtool.api import batch
from ptxtool.diagnostics import REGISTRY
from ptxtool.workspace import results
from ptxtool.workspace.selection import Selection


def test_exit_status(cli, lay, good, bad):
    lay({"good.ptx": good, "bad.ptx": bad})
    clean = cli("check", "good.ptx")
    assert (clean.exit_code, clean.stdout, clean.stderr) == (
        0,
        "",
        "Checked 1 file: no findings.\n",
    )
    assert cli("check", "bad.ptx").exit_code == 1
    assert cli("check", "bad.ptx", "--exit-zero").exit_code == 0
    assert cli("check", "good.ptx", "--arch", "sm_75").exit_code == 1


@pytest.mark.parametrize("command", ["check", "lower", "build"])
@pytest.mark.parametrize("kind", ["empty", "blank", "truncated", "binary"])
def test_a_broken_file_gets_one_diagnostic(cli, lay, good, command, kind):
    contents = {
        "empty": "",
        "blank": "\n \n",
        "truncated": good[:700],
        "binary": bytes(range(256)) * 9,
    }
    lay({"k.ptx": contents[kind]})
    done = cli(command, "k.ptx")
    assert (done.exit_code, done.output.count("error[")) == (1, 1), done.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.ptx", "missing.ptx: No such file or directory"),
        ("--arch sm_91", "unknown target `sm_91`; did you mean `sm_90`?"),
        ("--arch 8.6", "unknown target `8.6`; did you mean `sm_86`?"),
        ("--select operand-widht", "unknown rule `operand-widht`; did you mean `operand-width`?"),
        ("-D N", "`-D` takes NAME=VALUE, not `N`"),
    ],
)
def test_wrong_usage_gets_one_message(cli, arguments, message):
    done = cli("check", *arguments.split())
    assert (done.exit_code, done.output) == (2, f"error: {message}\n")


def test_selection(found, lay, bad):
    lay({"k.ptx": bad.replace("ret;", "bra nowhere;")})

    def names(*flags):
        return [name for _, name in found(*flags)]

    assert names("--select", "error") == ["undefined-label", "operand-width"]
    for selector in ("T", "T0", "T002", "operand-width", "note,T002"):
        assert names("--select", selector)[-1:] == ["operand-width"]
        assert "undefined-label" not in names("--select", selector)
    assert names("--select", "error", "--ignore", "T") == ["undefined-label"]
    assert names("--select", "T002", "--ignore", "error") == ["operand-width"]
    assert names("--select", "T002", "--ignore", "operand-width") == []


def test_notes_are_off_until_selected_and_never_fail(cli, lay, bad, monkeypatch):
    lay({"k.ptx": bad})
    ptxtool.check(bad)
    monkeypatch.setattr(REGISTRY["T002"], "severity", ptxtool.Severity.NOTE)
    assert not Selection().wants(REGISTRY["T002"])
    done = cli("check", "--select", "T002")
    assert (done.exit_code, done.stdout.startswith("note[T002]")) == (0, True)


def test_stdin(found, lay, bad):
    assert found("-", stdin=bad) == [("<stdin>", "operand-width")]
    lay({"quiet/ptxtool.toml": 'ignore = ["T"]'})
    assert found("-", "--stdin-filename", "quiet/k.ptx", stdin=bad) == []


def test_a_pipe_is_read_once(installed, bad):
    done = installed("check", "/dev/stdin", input=bad, env={"PTXTOOL_NO_CACHE": ""})
    assert "operand-width" in done.stdout


@pytest.mark.parametrize("command", ["check", "lower", "build"])
def test_an_endless_file_is_refused(cli, monkeypatch, command):
    for module in ("parser.encoding", "parser.limits"):
        monkeypatch.setattr(f"ptxtool.{module}.MAX_FILE_SIZE", 2 << 20)
    done = cli(command, "/dev/zero")
    assert (done.exit_code, "larger than the limit of 2 MiB" in done.output) == (1, True)


def test_a_search_leaves_out_what_git_does(found, lay, bad):
    names = (
        "a.ptx B.PTX gen_1.ptx gen_keep.ptx out/c.ptx src/out/d.ptx src/e.ptx src/f.ptx src/g.ptx"
    )
    lay(dict.fromkeys([*names.split(), "src/deep/é f.ptx", "src/gen_2.ptx", "notes.txt"], bad))
    subprocess.run(["git", "init", "-q"], check=True)
    lay(
        {
            ".gitignore": "gen_*\n!gen_keep.ptx\n/out/\n!\n\\\n",
            "src/.gitignore": "e.ptx\n!gen_2.ptx",
        }
    )
    lay({".git/info/exclude": "g.ptx"})
    listed = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-standard"], text=True)
    kept = sorted(name for name in listed.split("\0") if name.lower().endswith(".ptx"))
    assert len(kept) == 7
    assert [file for file, _ in found()] == kept
    assert [file for file, _ in found("src", "src/f.ptx")] == [n for n in kept if "src/" in n]
    assert [file for file, _ in found("out", "gen_1.ptx")] == ["out/c.ptx", "gen_1.ptx"]


def test_a_search_passes_over_environments_links_and_pipes(found, lay, bad):
    lay({"env/pyvenv.cfg": "", "env/lib/k.ptx": bad, "src/k.ptx": bad})
    Path("src/loop").symlink_to("..")
    Path("src/dangling.ptx").symlink_to("nowhere")
    os.mkfifo("src/pipe.ptx")
    assert found() == [("src/k.ptx", "operand-width")]


def test_one_bad_file_never_stops_the_others(cli, lay, bad, monkeypatch):
    lay({"a.ptx": bad, "z.ptx": bad})
    real = batch.check_input
    monkeypatch.setattr(
        batch, "check_input", lambda c, o: 1 / 0 if c.name == "a.ptx" else real(c, o)
    )
    done = cli("check", "a.ptx", "missing.ptx", "z.ptx", "--format", "concise")
    assert (done.exit_code, done.stdout.startswith("z.ptx:9:23")) == (2, True)
    assert "a.ptx: ptxtool itself failed" in done.stderr
    assert cli("check", "a.ptx", "--exit-zero").exit_code == 1


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_fix_keeps_line_ends_permissions_and_links(installed, lay, good, fixable, ending):
    lay({"real/k.txt": b"// caf\xe9\n".replace(b"\n", ending.encode())})
    head = Path("real/k.txt").read_bytes()
    lay({"real/k.txt": head + fixable.replace("\n", ending).encode()})
    Path("real/k.txt").chmod(0o604)
    Path("k.ptx").symlink_to("real/k.txt")
    done = installed("check", "--fix", "k.ptx")
    assert (done.returncode, done.stderr) == (0, "Checked 1 file: no findings. Fixed 2.\n")
    assert Path("real/k.txt").read_bytes() == head + good.replace("\n", ending).encode()
    assert (Path("k.ptx").is_symlink(), stat.S_IMODE(Path("k.ptx").stat().st_mode)) == (True, 0o604)
    assert os.listdir("real") == ["k.txt"]  # noqa: PTH208


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_fix_mends_an_encoding_only_if_that_is_selected(cli, lay, good, fixable, codec):
    lay({"k.ptx": fixable.encode(codec)})
    cli("check", "--fix", "--select", "missing-semicolon")
    assert Path("k.ptx").read_bytes() == good.encode(codec)
    assert cli("check", "--fix").exit_code == 0
    assert Path("k.ptx").read_bytes() == good.encode()


def test_fix_on_stdin_prints_the_file(cli, good, fixable, bad):
    assert cli("check", "--fix", "-", stdin=fixable).stdout == good
    done = cli("check", "--fix", "-", stdin=bad)
    assert (done.exit_code, done.stdout, "operand-width" in done.stderr) == (1, bad, True)


def test_a_failed_fix_leaves_the_file(cli, lay, fixable, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    lay({"k.ptx": fixable})
    monkeypatch.setattr(os, "fsync", full)
    done = cli("check", "--fix")
    assert (done.exit_code, done.stderr) == (1, "error: k.ptx: No space left on device\n")
    assert [path.read_text() for path in Path().iterdir()] == [fixable]


@pytest.fixture
def checked(cli, tmp_path, monkeypatch):
    """With the cache on: the files that a run really checked, and what it printed."""
    monkeypatch.setenv("PTXTOOL_NO_CACHE", "")
    monkeypatch.setenv("PTXTOOL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(results, "_own_version", lambda: "1")
    real, names = batch.check_input, []
    monkeypatch.setattr(batch, "check_input", lambda c, o: names.append(c.name) or real(c, o))

    def run(*arguments):
        names.clear()
        output = cli("check", *arguments).output
        return sorted(names), output

    return run


def test_results_are_cached_by_content_options_and_version(checked, lay, bad, fixable, monkeypatch):
    lay({"a.ptx": bad, "b.ptx": fixable})
    names, output = checked()
    assert (names, checked()) == (["a.ptx", "b.ptx"], ([], output))
    assert checked("--arch", "sm_90")[0] == checked("--ignore", "T")[0] == names
    lay({"a.ptx": "\n" + bad})
    assert checked()[0] == ["a.ptx"]
    assert "Fixed 2" in checked("--fix")[1]
    monkeypatch.setattr(results, "_own_version", lambda: "2")
    assert (checked()[0], checked()[0]) == (names, [])
    monkeypatch.setenv("PTXTOOL_NO_CACHE", "1")
    assert checked()[0] == names


def test_a_corrupt_or_unwritable_cache_is_only_slow(checked, lay, bad, tmp_path, monkeypatch):
    lay({"a.ptx": bad})
    first = checked()
    [entry] = (tmp_path / "cache").glob("*/*")
    for damaged in (b"", entry.read_bytes()[:-3], entry.read_bytes().replace(b"T002", b"T003")):
        entry.write_bytes(damaged)
        assert checked() == first
    monkeypatch.setenv("PTXTOOL_CACHE_DIR", str(entry))
    assert checked() == checked() == first


def test_the_cache_forgets_what_is_long_unused(tmp_path, monkeypatch):
    from ptxtool.toolchain import cache

    monkeypatch.setenv("PTXTOOL_CACHE_DIR", str(tmp_path))
    cache.store("old", b"1")
    cache.store("new", b"2")
    os.utime(next(tmp_path.glob("*/old")), (0, 0))
    cache.store("00", b"3")
    assert [cache.load(key) for key in ("old", "new", "00")] == [None, b"2", b"3"]


POOLED = """
import os, sys
from ptxtool.api import batch
from ptxtool.cli import main
parent, real = os.getpid(), batch.check_input
def spy(content, options):
    if os.getpid() != parent:
        open("pooled", "w").close()
        if content.name == sys.argv[-1]:
            os._exit(9)
    return real(content, options)
batch.check_input, batch.cores, batch._WORTH_A_POOL = spy, lambda: 2, 0
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the spy reaches the workers by fork")
@pytest.mark.parametrize("last", [".", "3.ptx"], ids=["whole", "a worker dies"])
def test_the_pool_gives_what_one_process_does(cli, lay, good, bad, last):
    lay({f"{n}.ptx": "\n" * n + [good, bad, ""][n % 3] for n in range(12)})
    command = [sys.executable, "-c", POOLED, "check", "--format", "json", ".", last]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    alone = cli("check", "--format", "json")
    assert (done.stdout, done.stderr) == (alone.stdout, alone.stderr)
    assert (len(json.loads(done.stdout)), Path("pooled").exists()) == (8, True)


def test_a_clean_check_imports_nothing_heavy(lay, good):
    lay({"k.ptx": good})
    command = [sys.executable, "-X", "importtime", "-m", "ptxtool", "check", "k.ptx"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}
    assert "ptxtool" in imported
    heavy = {"lark", "numpy", "llvmlite", "cuda", "rich", "dulwich", "multiprocessing"}
    assert not imported & heavy


def test_ctrl_c_during_start_up_gives_no_traceback():
    script = """if True:
        import os, signal, sys
        def interrupt(event, arguments):
            if event == "import" and arguments[0] == "click":
                os.kill(os.getpid(), signal.SIGINT)
        sys.addaudithook(interrupt)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        from ptxtool.__main__ import main
        main()
    """
    done = subprocess.run([sys.executable, "-c", script, "check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")
