// The OpenCL loader and CLBlast, which are loaded with the first call.
#pragma once

#include <string>

namespace tessera::opencl {

// The dynamic linker's words if it cannot be loaded, and else empty.
std::string loader_error();

// The file that answers this library's OpenCL calls.
std::string loader_path();

bool clblast_is_installed();

}  // namespace tessera::opencl
