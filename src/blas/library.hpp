// libtessera, loaded with the first call.
//
// A preloaded library lands in every shell and tool that a program starts. Linking libtessera would
// have each of them load OpenCL and CLBlast, and would force the system's libstdc++ on programs
// that bring a newer one. So the drop-in needs only the C library, and uses nothing that lives in
// libstdc++.
#pragma once

#include <tessera/private_blas.h>
#include <tessera/tessera.h>

#include "call.hpp"

// clang-format off
#define TESSERA_FUNCTIONS(F)                                                  \
  F(last_error) F(free) F(setting_count) F(setting_describe)                  \
  F(settings_create) F(settings_set) F(settings_destroy)                      \
  F(engine_create) F(engine_wants) F(engine_stats)                            \
  F(private_use_blas) F(private_load_blas)                                    \
  F(gemm) F(gemmt) F(symm) F(hemm) F(syrk) F(herk) F(syr2k) F(her2k) F(trmm) F(trsm) \
  F(potrf) F(potrs) F(posv) F(getrf) F(getrs) F(gesv) F(trtrs)
// clang-format on

namespace tessera::blas {

struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define TESSERA_MEMBER(name) decltype(&tessera_##name) name = nullptr;
  TESSERA_FUNCTIONS(TESSERA_MEMBER)
#undef TESSERA_MEMBER

  // Returns null, or why it failed.
  const char* load();

  // `ipiv` and `info` stand in for the call's own, whose integers may be narrower.
  tessera_status run(tessera_engine* engine, const Call& call, std::int64_t* ipiv = nullptr,
                     std::int64_t* info = nullptr) const;
};

}  // namespace tessera::blas
