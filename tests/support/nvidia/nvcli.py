"""Calls the compiler inside NVIDIA's driver: nvcli LIBRARY OPTIONS SOURCE -o PTX.

The function is undocumented. It is the one that libnvidia-opencl looks up for clBuildProgram.
"""

import ctypes
import sys


def main(library: str, options: str, source: str, _: str, output: str) -> int:
    with open(source, "rb") as file:
        text = file.read()
    log, ptx = ctypes.c_char_p(), ctypes.c_char_p()
    status = ctypes.CDLL(library).NvCliCompileProgram(
        (ctypes.c_char_p * 1)(text),
        1,
        (ctypes.c_size_t * 1)(len(text)),
        options.encode(),
        ctypes.byref(log),
        ctypes.byref(ptx),
    )
    sys.stdout.buffer.write(log.value or b"")
    if status != 0 or ptx.value is None:
        return 1
    with open(output, "wb") as file:
        file.write(ptx.value)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
