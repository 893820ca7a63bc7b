"""The language server as one types: `python -m benchmarks.server [FILE.ptx]...`. It needs Linux.

The figures are the CPU time of the whole server process, from an edit to its findings and from a
request to its answer, and its resident memory. A median that is over its aim is marked.
"""

import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.inputs import SMALL, files_and_scratch
from benchmarks.measure import PTXTOOL
from ptxtool.isa.samples import samples

FINDINGS_MS, COMPLETION_MS, GROWTH_MB = 100, 20, 3
EDITS = 10_000
TYPED = "add.u32 %r1, %r2, 7;"
PREFIXES = ("", "ld.", "ld.global.", "cvt.rn.", "mma.sync.aligned.", "mov.u32 %r", "@", "bra ")


class Editor:
    """The least that speaks the protocol, with one open file."""

    def __init__(self, path, text):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen([PTXTOOL, "server"], **pipes)
        self.file, self.version = {"uri": path.as_uri()}, 0
        self.ask("initialize", capabilities={})
        self.send("initialized", {})
        item = self.file | {"languageId": "ptx", "version": 0, "text": text}
        self.send("textDocument/didOpen", {"textDocument": item})
        self.receive()
        self.ask("textDocument/documentSymbol", textDocument=self.file)  # Waits for the warm-up.

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.server.communicate()

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def receive(self):
        length = int(self.server.stdout.readline().split()[1])
        while self.server.stdout.readline().strip():
            pass
        return json.loads(self.server.stdout.read(length))

    def ask(self, method, **params):
        self.send(method, params, id=1)
        return self.receive()["result"]

    def edit(self, text):
        """Change the text, and wait for the findings."""
        self.version += 1
        changed = self.file | {"version": self.version}
        changes = [{"text": text}]
        self.send("textDocument/didChange", {"textDocument": changed, "contentChanges": changes})
        assert self.receive()["params"]["version"] == self.version

    def complete(self, before):
        position = {"line": before.count("\n"), "character": len(before.rpartition("\n")[2])}
        return self.ask("textDocument/completion", textDocument=self.file, position=position)

    def milliseconds(self, action, *arguments):
        clock = ~self.server.pid << 3 | 2  # What `clock_getcpuclockid` gives.
        start = time.clock_gettime(clock)
        action(*arguments)
        time.sleep(0.005)  # The time of a running thread is added only at the next tick.
        return 1000 * (time.clock_gettime(clock) - start)

    @property
    def megabytes(self):
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def row(name, times, aim):
    print(
        f"{name:34}{median(times):7.1f}{max(times):7.1f}{aim:7}", *["over"] * (median(times) > aim)
    )


def latency(path):
    """Type in the middle of a file."""
    text = path.read_text()
    ends = [each.end() for each in re.finditer(r"(?m)^\s*add\..*\n", text)]
    before, after = text[: ends[len(ends) // 2]], text[ends[len(ends) // 2] :]
    title = f"{path.name}, {len(text.splitlines()):,} lines"
    print(f"\n{title:34} median  worst    aim (ms)")
    with Editor(path, text) as editor:
        steps = (f"{before}{TYPED[:length]}\n{after}" for length in range(len(TYPED)))
        typing = [editor.milliseconds(editor.edit, each) for each in steps]
        whole = [editor.milliseconds(editor.edit, before + "\n" * n + after) for n in range(20)]
        completions = []
        for prefix in PREFIXES:
            editor.edit(f"{before}{prefix}\n{after}")
            completions.append(editor.milliseconds(editor.complete, before + prefix))
    row("findings, in mid-statement", typing, FINDINGS_MS)
    row("findings, with no error", whole, FINDINGS_MS)
    row("completions", completions, COMPLETION_MS)


def memory():
    """Each edit has a new register, a new constant, a random instruction and a new misspelling."""
    before, _, after = SMALL.read_text().rpartition("    ret;")
    made, rng, sizes = list(samples(20)), random.Random(0), []
    print(f"\n{SMALL.name}: MB after each {EDITS // 10:,} edits")
    with Editor(SMALL, before + after) as editor:
        for count in range(1, EDITS + 1):
            sample = rng.choice(made)
            names = {name for each in sample.operands for name in each.names if name[0] == "%"}
            lines = [f".reg .{name[1:].rpartition('_')[0]} {name};" for name in names]
            lines += [f".reg .b32 v{count};", f"mov.u32 v{count}, {count};", str(sample)]
            lines += [f"ld.x{count}.u32 v{count}, [n];"] * (count % 2) + [sample.match.name + "."]
            text = before + "\n".join(lines[: len(lines) - bool(count % 10)])
            editor.edit(f"{text}\n{after}")
            if not count % 10:
                editor.complete(text)
            if not count % (EDITS // 10):
                sizes.append(editor.megabytes)
    print(*(f"{each:.0f}" for each in sizes))
    return sizes[-1] - sizes[len(sizes) // 2 - 1] <= GROWTH_MB


def main():
    with files_and_scratch("typed") as (files, _):
        for path in files:
            latency(path)
    sys.exit(0 if memory() else "the memory grew in the second half")


if __name__ == "__main__":
    main()
