"""Finding, reading and applying configuration."""

import pytest

from tools import fuzz_config

WHOLE = """\
version = 1
arch = ["sm_80", "sm_90a"]
select = ["error", "warning"]
ignore = ["undefined-label"]
exclude = ["vendor/", "*.gen.ptx"]
no-spills = true
register-budget = { "*" = 64, "gemm_*" = 168 }

[per-file-ignores]
"legacy/**" = ["T"]
"""


def test_the_nearest_settings_hold(installed, lay, bad):
    lay(dict.fromkeys(["k.ptx", "a/k.ptx", "a/b/k.ptx", "c/k.ptx"], bad))
    lay(
        {
            "pyproject.toml": '[tool.ptxtool]\nignore = ["T"]',
            "a/ptxtool.toml": "",
            "a/pyproject.toml": '[tool.ptxtool]\nignore = ["T"]',
            "c/pyproject.toml": '[project]\nname = "ptxtool.other"',
        }
    )
    shown = installed("check", "--format", "concise").stdout
    assert [line.split(":")[0] for line in shown.splitlines()] == ["a/b/k.ptx", "a/k.ptx"]
    assert installed("check", cwd="c").returncode == 0
    assert installed("check", "a", "--config", "pyproject.toml").returncode == 0


def test_excludes_and_per_file_ignores(found, lay, bad, monkeypatch):
    lay(dict.fromkeys(["k.ptx", "vendor/k.ptx", "src/k.gen.ptx", "legacy/old/k.ptx"], bad))
    lay({"ptxtool.toml": WHOLE})
    assert found() == found("--select", "T002") == [("k.ptx", "operand-width")]
    assert found("vendor/k.ptx") == [("vendor/k.ptx", "operand-width")]
    assert found("vendor/k.ptx", "--force-exclude") == []
    lay({"vendor/lib/k.ptx": bad, "vendor/lib/ptxtool.toml": ""})
    assert found("vendor/lib/k.ptx", "--force-exclude") == []
    monkeypatch.chdir("legacy")
    assert found() == []


def test_excluded_text_on_stdin_comes_back_as_it_was(cli, lay, fixable):
    lay({"ptxtool.toml": WHOLE})
    flags = ["check", "--fix", "-", "--force-exclude", "--stdin-filename"]
    assert cli(*flags, "vendor/k.ptx", stdin=fixable).stdout == fixable
    assert cli(*flags, "k.ptx", stdin=fixable).stdout.count(";") == fixable.count(";") + 2


def test_flags_win(found, lay, good, bad):
    lay({"good.ptx": good, "bad.ptx": bad, "ptxtool.toml": 'arch = "sm_75"'})
    assert (len(found("good.ptx")), found("good.ptx", "--arch", "sm_90")) == (1, [])
    lay({"ptxtool.toml": 'ignore = ["T002"]'})
    assert (found("--select", "error"), found("--ignore", "N")) == (
        [("bad.ptx", "operand-width")],
        [],
    )
    lay({"ptxtool.toml": 'select = ["T002"]'})
    assert (len(found()), found("--ignore", "error")) == (1, [])


def test_arch_per_path(cli, found, lay, good):
    names = ["k.ptx", "new/k.ptx", "new/old/k.ptx", "any/k.ptx"]
    table = '[per-file-arch]\n"new/" = ["sm_90"]\n"old/" = "sm_75"\n"any/*" = []'
    lay({**dict.fromkeys(names, good), "ptxtool.toml": f'arch = "sm_75"\n{table}'})
    assert found() == [("k.ptx", "wrong-arch"), ("new/old/k.ptx", "wrong-arch")]
    assert found("--arch", "sm_90") == []
    assert "sm_90" in cli("build", "new/k.ptx").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude = []", "unknown key `exlude`; did you mean `exclude`?"),
        ("per_file_ignores = {}", "did you mean `per-file-ignores`?"),
        ("targets = []", "did you mean `arch`?"),
        ("zzz = 1", "the keys are `arch`,"),
        ("version = 2", "reads version 1"),
        ('arch = ["sm_91"]', "in `arch`: unknown target"),
        ('arch = { "a/" = "sm_90" }', "goes in `per-file-arch`"),
        ('per-file-arch = ["sm_90"]', "a table of patterns"),
        ('cuda = "12"', "in `cuda`: unknown CUDA release"),
        ("baseline = true", "the path of a file"),
        ('cpp-suffixes = ["*.in"]', "is not a suffix"),
        ('cpp-suffixes = [".cu.py"]', "another language"),
        ("select = [1]", "in `select`: it must be a list of strings"),
        ("register-budget = true", "a positive number"),
        ('no-spills = "yes"', "`true` or `false`"),
        ('exclude = ["!"]', "not a valid pattern"),
        ("arch = [", "not valid TOML"),
        ("arch = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_wrong_usage(cli, lay, good, text, message):
    lay({"k.ptx": good, "ptxtool.toml": text})
    done = cli("check")
    assert (done.exit_code, done.output.count("\n")) == (2, 1)
    assert "ptxtool.toml" in done.stderr
    assert message in done.stderr


def test_a_slice_of_the_fuzzer():
    assert 0 < fuzz_config.main(600) < 600


def test_settings_that_cannot_be_read_are_not_passed_over(cli, lay, good, work):
    lay({"k.ptx": good, "pyproject.toml": "[tool.ptxtool]\nregister-budget = 2".encode("utf-16")})
    assert "pyproject.toml is not valid TOML" in cli("build", "k.ptx").stderr
    (work / "ptxtool.toml").symlink_to("gone.toml")
    done = cli("build", "k.ptx")
    assert done.exit_code == 2 and "ptxtool.toml" in done.stderr


def test_a_budget_of_a_later_input_is_named(cli, lay, good):
    other = good.replace("saxpy", "other")
    lay({"k.ptx": good, "a/k.ptx": other, "a/ptxtool.toml": "register-budget = 2"})
    assert "ptxtool.toml were not checked" in cli("build", "k.ptx", "a/k.ptx").stderr
