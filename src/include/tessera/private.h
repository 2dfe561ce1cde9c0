/* What only the `tessera` command needs of the library. This header is not installed, its functions
 * have the symbol version TESSERA_PRIVATE, and any release may change them. */
#ifndef TESSERA_PRIVATE_H
#define TESSERA_PRIVATE_H

#include <tessera/tessera.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs a service on the engine's devices: "tune" (src/tools/tuner.hpp), "doctor"
 * (src/tools/doctor.hpp) or "explain" (src/tools/explain.hpp). The request and the reply are JSON,
 * and the reply is freed with tessera_free. `version` is the caller's release, and any other than
 * the library's is refused. */
TESSERA_API tessera_status tessera_private_call(const char* version, tessera_engine* engine,
                                                const char* service, const char* request,
                                                char** reply);

/* The name that this process gives a `stats`, `trace` or `metrics` file. */
TESSERA_API tessera_status tessera_private_file_name(const char* pattern, char** name);

#ifdef __cplusplus
}
#endif

#endif
