// The host's BLAS, called directly through its Fortran interface.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <type_traits>
#include <utility>

#include "peers/peer.hpp"
#include "text.hpp"

namespace tessera::cli {
namespace {

template <class T>
using Gemm = void(const char*, const char*, const int*, const int*, const int*, const T*, const T*,
                  const int*, const T*, const int*, const T*, T*, const int*, std::size_t,
                  std::size_t);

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

  void multiply(Problem& problem) override {
    const auto m = static_cast<int>(problem.shape().m);
    const auto n = static_cast<int>(problem.shape().n);
    const auto k = static_cast<int>(problem.shape().k);
    with_element(problem.type(), [&]<class T>(T zero) {
      const T one = 1;
      symbol<Gemm<T>>(library_, std::is_same_v<T, float> ? "sgemm_" : "dgemm_")(
          "N", "N", &m, &n, &k, &one, problem.a<T>(), &m, problem.b<T>(), &k, &zero, problem.c<T>(),
          &m, 1, 1);
    });
  }

 private:
  void* library_;
  std::string file_;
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
