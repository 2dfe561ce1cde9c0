// The host's BLAS, called directly through its Fortran interface.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cctype>
#include <cstdlib>
#include <utility>

#include "peers/peer.hpp"
#include "text.hpp"

namespace tessera::cli {
namespace {

// Fortran takes every argument by address, and then the length of each letter among them.
template <class... Arguments>
void fortran(void* routine, Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(routine)(arguments...);
}

char letter(std::int32_t flag) { return static_cast<char>(std::toupper(*word_for(flag))); }

// The real part comes first, so `one` and `zero` also serve where a scalar is real.
template <class T>
void call_blas(void* routine, Problem& problem) {
  const Call& call = problem.call();
  const auto m = static_cast<int>(call.shape.m);
  const auto n = static_cast<int>(call.shape.n);
  const auto k = static_cast<int>(call.shape.k);
  const auto lda = static_cast<int>(call.a().rows);
  const auto ldb = static_cast<int>(call.b().rows);
  const char side = letter(call.side);
  const char uplo = letter(call.uplo);
  const char trans_a = letter(call.trans_a);
  const char trans_b = letter(call.trans_b);
  const char diagonal = letter(call.diagonal);
  constexpr std::size_t length = 1;
  const T one = 1;
  const T zero = 0;
  const T* const a = problem.a<T>();
  const T* const b = problem.b<T>();
  T* const c = problem.c<T>();
  const Form form = call.info().form;
  if (form == Form::symmetric) {
    fortran(routine, &side, &uplo, &m, &n, &one, a, &lda, b, &ldb, &zero, c, &m, length, length);
  } else if (form == Form::rank_k) {
    fortran(routine, &uplo, &trans_a, &n, &k, &one, a, &lda, &zero, c, &m, length, length);
  } else if (form == Form::rank_2k) {
    fortran(routine, &uplo, &trans_a, &n, &k, &one, a, &lda, b, &ldb, &zero, c, &m, length, length);
  } else if (form == Form::triangular) {
    fortran(routine, &side, &uplo, &trans_a, &diagonal, &m, &n, &one, a, &lda, c, &m, length,
            length, length, length);
  } else if (call.routine == TESSERA_GEMMT) {
    fortran(routine, &uplo, &trans_a, &trans_b, &n, &k, &one, a, &lda, b, &ldb, &zero, c, &m,
            length, length, length);
  } else {
    for (std::int64_t i = 0; i < call.count; ++i) {
      fortran(routine, &trans_a, &trans_b, &m, &n, &k, &one, a + i * m * k, &lda, b + i * k * n,
              &ldb, &zero, c + i * m * n, &m, length, length);
    }
  }
}

template <class Function>
Function* symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// The library stays loaded, since its threads outlive every call.
class HostBlas final : public Peer {
 public:
  HostBlas(void* library, std::string file) : library_(library), file_(std::move(file)) {}

  [[nodiscard]] std::string description() const override {
    auto* const config = symbol<const char*()>(library_, "openblas_get_config");
    auto* const core = symbol<const char*()>(library_, "openblas_get_corename");
    auto* const threads = symbol<int()>(library_, "openblas_get_num_threads");
    if (config == nullptr || core == nullptr || threads == nullptr) return file_;
    // The configuration starts with the name and version, and goes on with build flags.
    std::vector<std::string> words = split(config(), ' ');
    words.resize(2);
    return fmt::format("{} ({}), core {}, {} thread{}", joined(words, " "), file_, core(),
                       threads(), threads() == 1 ? "" : "s");
  }

  // GEMMT is an extension, which not every BLAS has.
  [[nodiscard]] Call stand_in(const Call& call) const override {
    if (call.routine != TESSERA_GEMMT || find(call) != nullptr) return call;
    Call syrk = call;
    syrk.routine = TESSERA_SYRK;
    return syrk.fitted();
  }

  void prepare(Problem& problem) override {
    routine_ = find(problem.call());
    if (routine_ == nullptr) {
      throw PeerUnavailable(fmt::format("{} has no {}", file_, problem.call().blas_name()));
    }
  }

  void run(Problem& problem) override {
    with_element(problem.call().type, [&]<class T>(T) { call_blas<T>(routine_, problem); });
  }

 private:
  [[nodiscard]] void* find(const Call& call) const {
    return dlsym(library_, (call.blas_name() + "_").c_str());
  }

  void* library_;
  std::string file_;
  void* routine_ = nullptr;  // of the prepared problem
};

}  // namespace

void free_host_blas_kernels() {
  unsetenv("OPENBLAS_CORETYPE");
  unsetenv("OPENBLAS_L2_SIZE");
}

std::unique_ptr<Peer> open_host_blas() {
  const std::vector<std::string> files = split(TESSERA_PEER_BLAS, ',');
  for (const std::string& file : files) {
    void* library = file.empty() ? nullptr : dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    if (dlsym(library, "sgemm_") != nullptr && dlsym(library, "dgemm_") != nullptr) {
      return std::make_unique<HostBlas>(library, file);
    }
    dlclose(library);
  }
  throw PeerUnavailable(fmt::format("no BLAS library was found (tried: {})", joined(files, ", ")));
}

}  // namespace tessera::cli
