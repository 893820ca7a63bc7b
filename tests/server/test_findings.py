"""Findings as one types, under the project's settings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from lsprotocol.types import DiagnosticSeverity as Severity

WRONG = "add.f32 %f1, %f2, %rd1;"
UNSET = "st.global.u32 [%rd1], %r1;"
CUDA = '__device__ void f(float x) { /*😀*/ asm("add.f33 %0, %0, %0;" : "+f"(x)); }\n'
PYTHON = 'from ptxtool import kernel, ptx\n@kernel\ndef k():\n    "😀"; ptx("bar.synk")(1)\n'


def codes(found):
    return [each.code for each in found]


async def test_a_finding_comes_and_goes(edit, kernel):
    buffer = edit(kernel(""))
    assert await buffer.findings() == []
    buffer.type(kernel(WRONG))
    [found] = await buffer.findings()
    assert (found.code, found.severity, buffer.under(found.range)) == (
        "T002",
        Severity.Error,
        "%rd1",
    )
    assert "declared `.b64` on line 9" in found.message
    buffer.type(kernel(UNSET))
    assert [each.severity for each in await buffer.findings()] == [Severity.Warning]
    buffer.close()
    await buffer.findings(lambda found: not found)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
async def test_positions(edit, plain_edit, kernel, ending, mark):
    text = mark + kernel(f"/* 😀 é \f \u2028 */ {WRONG}").replace("\n", ending)
    for buffer in (edit(text), plain_edit(text)):
        [found] = [each for each in await buffer.findings() if each.code == "T002"]
        assert (found.range.start.line, buffer.under(found.range)) == (10, "%rd1")


@pytest.mark.parametrize(
    ("name", "text", "word"),
    [
        ("k.cu", CUDA, ".f33"),
        ("k.cu", "\ufeff" + CUDA, ".f33"),
        ("k.py", PYTHON, "synk"),
        ("k.py", "# coding: latin-1\n" + PYTHON, "synk"),
    ],
)
async def test_other_languages(edit, name, text, word):
    buffer = edit(text, name)
    [found] = await buffer.findings()
    assert buffer.under(found.range) in (word, f".{word}", f"bar.{word}", f'"bar.{word}"')


async def test_a_buffer_with_no_name_goes_by_its_language(edit, kernel):
    assert codes(await edit(kernel(WRONG), uri="untitled:one", language="ptx").findings()) == [
        "T002"
    ]
    assert len(await edit(CUDA, uri="untitled:two", language="cuda-cpp").findings()) == 1


async def test_the_findings_are_those_of_check(edit, installed, root):
    files = [
        *sorted((root / "fixtures/check/basics").glob("*.ptx")),
        root / "fixtures/cuda/mixed.cu",
    ]
    expected = json.loads(installed("check", "--format", "json", *files).stdout)
    shown = []
    for file in files:
        for each in await edit(file.read_text(), file.name).findings():
            start = each.range.start
            shown += [(each.code, start.line + 1, start.character + 1)] if each.code else []
    assert shown
    assert shown == [(each["code"], each["line"], each["column"]) for each in expected]


async def test_related_places(edit, kernel):
    buffer = edit(kernel("again: again:"))
    [found] = await buffer.findings()
    [related] = found.related_information
    assert related.location.uri == buffer.uri
    assert (related.location.range.start.character, found.range.start.character) == (4, 11)


async def test_a_finding_in_an_imported_module(edit, tmp_path):
    helper = tmp_path / "helpers.py"
    text = 'from ptxtool import device, ptx\n@device\ndef wait():\n    ptx("bar.sync")(16)\n'
    helper.write_text(text)
    user = "from ptxtool import kernel\nfrom helpers import wait\n@kernel\ndef k():\n    wait()\n"
    buffer = edit(user, "k.py")
    [found] = await buffer.findings()
    place = found.related_information[0].location
    assert (found.range.start.line, place.uri, place.range.start.line) == (0, helper.as_uri(), 3)
    helper.write_text(text.replace("16", "1"))
    await buffer.findings(lambda found: not found)


async def test_a_syntax_error_leaves_the_other_functions_warnings(edit, kernel):
    found = await edit(kernel(UNSET) + ".entry other()\n{\n    add.u32 = ;\n}\n").findings()
    assert [each.severity for each in found] == [Severity.Warning, Severity.Error]


async def test_a_clean_kernel_is_judged_again_when_what_it_depends_on_changes(edit, kernel):
    def module(size=8, stored="1", offset=4):
        user = kernel(f"call f; ld.shared.u32 %r1, [tile+{offset}]; st.global.u32 [%rd1], %r1;")
        callee = f".func f() {{ .reg .b32 a; st.shared.u32 [tile], {stored}; ret; }}"
        outer = f".shared .align 4 .b8 tile[{size}];\n{callee}\n"
        return user.replace(".visible", f".entry first() {{ ret; }}\n{outer}.visible")

    buffer = edit(module())
    for change in ({"size": 4}, {"offset": 8}, {"stored": "a"}, {"size": 4}):
        assert await buffer.findings() == []
        buffer.type(module(**change))
        fresh = codes(await edit(buffer.text, "fresh.ptx").findings())
        assert codes(await buffer.findings()) == fresh != []
        buffer.type(module())


async def test_what_was_not_analysed_is_said(edit):
    [found] = await edit('__device__ void f() { asm volatile("ld." REST ";"); }', "k.cu").findings()
    assert (found.severity, "not analysed" in found.message) == (Severity.Hint, True)


async def test_settings_are_read_again(edit, kernel, tmp_path):
    settings, buffer = tmp_path / "ptxtool.toml", edit(kernel(WRONG), "deep/k.ptx")
    assert codes(await buffer.findings()) == ["T002"]
    settings.write_text('ignore = ["T002"]')
    await buffer.findings(lambda found: not found)
    settings.write_text("ignoer = []")
    change = types.FileEvent(settings.as_uri(), types.FileChangeType.Changed)
    buffer.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))
    await buffer.findings(lambda found: any("unknown key `ignoer`" in x.message for x in found))
    settings.write_text('exclude = ["deep"]')
    await buffer.findings(lambda found: not found)
    settings.unlink()
    await buffer.findings(lambda found: codes(found) == ["T002"])


async def test_the_baseline_hides_findings(edit, kernel, tmp_path, installed):
    (tmp_path / "k.ptx").write_text(kernel(WRONG))
    installed("check", "--save-baseline", "known.json", cwd=tmp_path, check=True)
    (tmp_path / "ptxtool.toml").write_text('baseline = "known.json"')
    [found] = await edit(kernel(f"{WRONG}\nsub.f32 %f1, %f2, %rd1;")).findings()
    assert found.range.start.line == 11


async def test_an_edit_calls_off_stale_work(edit, kernel):
    slow = "".join(
        f".entry k{n}() {{ .reg .b32 a; mov.u32 a, {n}; ret; }}\n" for n in range(20_000)
    )
    buffer = edit(kernel("") + slow)
    for _ in range(3):
        buffer.type(kernel("") + slow)
    buffer.type(kernel(WRONG))
    assert codes(await buffer.findings()) == ["T002"]
    assert [each.version for each in buffer.client.published if each.uri == buffer.uri] == [5]


@pytest.mark.parametrize(
    "text",
    ["", "\0\1", '"', "/*", "{" * 5000, "}" * 5000, ".entry (" * 300, ".reg .b32 %r<09>;"],
    ids=range(8),
)
async def test_no_document_ends_the_server(edit, kernel, text):
    buffer = edit(text + "¦")
    assert not any("bug" in each.message for each in await buffer.findings())
    for method in ("hover", "completion", "signatureHelp", "documentSymbol", "semanticTokens/full"):
        await buffer.ask(method)
    buffer.cursor = types.Position(99, 99)
    assert await buffer.ask("definition") is None
    assert codes(await edit(kernel(WRONG), "other.ptx").findings()) == ["T002"]


async def test_a_request_on_a_closed_document(edit):
    buffer = edit("")
    buffer.close()
    assert [await buffer.ask("hover"), await buffer.ask("completion")] == [None, None]


def test_it_ends_when_the_editor_goes(installed):
    done = installed("server", "--stdio", stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "")


def test_check_does_not_import_it(installed, root):
    done = installed("check", root / "examples", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "ptxtool.api.check" in done.stderr
    assert "pygls" not in done.stderr and "lsprotocol" not in done.stderr


def test_it_ends_well_after_a_shutdown():
    def frame(**message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    words = frame(id=1, method="initialize", params={"capabilities": {}})
    words += frame(id=2, method="shutdown") + frame(method="exit")
    command = [Path(sys.executable).with_name("ptxtool"), "server"]
    done = subprocess.run(command, input=words, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


async def test_findings_stay_right_while_the_server_frees_what_it_kept(edit, kernel):
    buffer = edit(kernel(""))
    for count in range(210):
        buffer.type(kernel(f".reg .b{32 << count % 2} v{count}; mov.u32 v{count}, {count};"))
        assert codes(await buffer.findings()) == ["T002"] * (count % 2)


async def test_names_of_cpp_are_shown_as_check_shows_them(edit, kernel):
    body = ".shared .b8 _ZZ1fvE4tile[4]; st.shared.u32 [_ZZ1fvE4tile + 4], 0;"
    assert "`f()::tile`" in (await edit(kernel(body)).findings())[0].message
