"""A script that runs nvJitLink as if it were a tool: `OUTPUT INPUT... -- OPTION...`.

In a process of its own it can be interrupted, can run beside others, and what it prints behind
its logs' back is caught.
"""

import sys
from pathlib import Path


def link(output: Path, inputs: list[Path], options: list[str]) -> int:
    """Compile and link the inputs, print the logs, and return an exit status."""
    from cuda.bindings import nvjitlink

    kinds = {".ptx": nvjitlink.InputType.PTX, ".cubin": nvjitlink.InputType.CUBIN}
    try:
        handle = nvjitlink.create(len(options), options)
    except Exception as error:  # The library is missing, or refuses an option.
        print(f"nvJitLink fatal : {' '.join(str(error).split())}")
        return 1
    status = 0
    try:
        for path in inputs:
            data, kind = path.read_bytes(), kinds.get(path.suffix, nvjitlink.InputType.LIBRARY)
            nvjitlink.add_data(handle, kind, data, len(data), path.name)
        nvjitlink.complete(handle)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(handle))
        nvjitlink.get_linked_cubin(handle, cubin)
        output.write_bytes(cubin)
    except nvjitlink.nvJitLinkError as error:
        print(error)
        status = 1
    for size, read in (
        (nvjitlink.get_error_log_size, nvjitlink.get_error_log),
        (nvjitlink.get_info_log_size, nvjitlink.get_info_log),
    ):
        log = bytearray(size(handle))
        read(handle, log)
        sys.stdout.flush()
        sys.stdout.buffer.write(b"\n" + log.rstrip(b"\0"))
    return status


if __name__ == "__main__":
    split = sys.argv.index("--")
    first, *rest = map(Path, sys.argv[1:split])
    sys.exit(link(first, rest, sys.argv[split + 1 :]))
