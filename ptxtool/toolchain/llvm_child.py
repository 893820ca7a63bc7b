"""The process in which LLVM runs. It is started as a script, and imports nothing of ptxtool's.

A message in either direction is a line of JSON whose `size` counts the bytes that follow it.
"""

import json
import os
import sys
from typing import Any

TRIPLE = "nvptx64-nvidia-cuda"

OPTIONS = (
    # Its time grows with the square of a block's loads and stores.
    "--disable-nvptx-load-store-vectorizer",
    # It splits a 128-bit load into four.
    "--disable-vector-combine",
    # It makes 32-bit shared addresses into 64-bit induction variables.
    "--disable-lsr",
    # It copies the body of a loop whose test is at the top.
    "--rotation-max-header-size=0",
    # They move work under the branch of a predicated store, where ptxas can no longer share it.
    "--disable-machine-sink",
    "--instcombine-code-sinking=0",
)
"""Passes that make the machine code worse. ptxas does their jobs afterwards."""


def _optimise(llvm: Any, module: Any, machine: Any) -> None:
    """LLVM's usual pipeline. ptxas unrolls loops itself, and knows the GPU better."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_unrolling = tuning.loop_interleaving = False
    tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)


def _compile(llvm: Any, request: dict[str, Any], text: str) -> bytes:
    # Never at level 0, which copies wgmma accumulators while they are being written.
    target = llvm.Target.from_triple(TRIPLE)
    machine = target.create_target_machine(request["cpu"], request["features"], opt=2)
    module = llvm.parse_assembly(text, llvm.create_context())
    if module.triple not in ("", "unknown-unknown-unknown") and "nvptx64" not in module.triple:
        raise RuntimeError(f"the module is for {module.triple}, not for {TRIPLE}")
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    if request["optimise"]:
        _optimise(llvm, module, machine)
    if request["emit"] == "bitcode":
        return bytes(module.as_bitcode())
    return str(machine.emit_assembly(module) if request["emit"] == "ptx" else module).encode()


def serve() -> None:
    """Answer requests until the parent closes the pipe."""
    import llvmlite.binding as llvm

    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in OPTIONS:
        llvm.set_option("ptxtool", option)
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        text = sys.stdin.buffer.read(request["size"]).decode()
        try:
            done, data = True, _compile(llvm, request, text)
        except RuntimeError as error:
            done, data = False, str(error).encode(errors="replace")
        replies.write(json.dumps({"done": done, "size": len(data)}).encode() + b"\n" + data)
        replies.flush()


if __name__ == "__main__":
    serve()
