"""Writes a C++ header that holds OpenCL C files as text: embed.py HEADER FILE..."""

import sys
from pathlib import Path


def main(header: str, *sources: str) -> None:
    lines = ["#pragma once", "#include <string_view>", "namespace tessera::kernel_sources {"]
    for source in map(Path, sources):
        text = source.read_text(encoding="utf-8")
        lines.append(f'inline constexpr std::string_view {source.stem} = R"cl({text})cl";')
    lines.append("}")
    Path(header).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
