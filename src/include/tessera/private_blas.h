// How the drop-in library and the Python package tell libtessera which BLAS is the program's. Like
// private.h, this header is not installed, and any release may change it.
#ifndef TESSERA_PRIVATE_BLAS_H
#define TESSERA_PRIVATE_BLAS_H

#include <tessera/tessera.h>

extern "C" {

// From now on, the host's part of this thread's calls goes to the BLAS in the library that holds
// this address. Null, or a library that is no whole BLAS, leaves it to the process's.
TESSERA_API void tessera_private_use_blas(const void* address);

// Makes the BLAS that a loaded library calls the process's, if it has one.
TESSERA_API void tessera_private_share_blas(const char* file);

// Has the engine find its host BLAS, which it loads if the program has none.
TESSERA_API void tessera_private_load_blas(tessera_engine* engine);
}

#endif
