#include "backends/host/system_blas.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <sstream>

#include "core/error.hpp"

namespace tessera::host {
namespace {

constexpr Index largest_int = std::numeric_limits<int>::max();

template <class T>
using FortranGemm = void (*)(const char*, const char*, const int*, const int*, const int*, const T*,
                             const T*, const int*, const T*, const int*, const T*, T*, const int*,
                             std::size_t, std::size_t);

struct Library {
  std::string name;
  std::string error;
  PerType<void*> gemm;
};

std::string describe(void* handle, const char* file) {
  using Text = const char* (*)();
  const auto config = reinterpret_cast<Text>(dlsym(handle, "openblas_get_config"));
  const auto core = reinterpret_cast<Text>(dlsym(handle, "openblas_get_corename"));
  if (config == nullptr || core == nullptr) return file;
  std::string product;
  std::string version;
  std::istringstream(config()) >> product >> version;
  return fmt::format("{} {} ({})", product, version, core());
}

// Looking the routines up in a handle of our own, not linking them, keeps a BLAS that the program
// has interposed out of the way, and keeps the BLAS's threads from starting until they are needed.
Library load() {
  Library library;
  for (const char* file : {TESSERA_HOST_BLAS}) {
    void* handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle != nullptr) {
      library.gemm[Type::f32] = dlsym(handle, "sgemm_");
      library.gemm[Type::f64] = dlsym(handle, "dgemm_");
      if (std::ranges::count(library.gemm.values, nullptr) == 0) {
        return {describe(handle, file), "", library.gemm};
      }
    }
    library.error += fmt::format("{}{}", library.error.empty() ? "" : ", ", file);
  }
  return library;
}

const Library& library() {
  // Never destroyed, since calls may come while the process exits.
  static const Library* loaded = nullptr;
  static std::once_flag once;
  std::call_once(once, [] { loaded = new Library(load()); });
  if (!loaded->error.empty()) {
    throw Failure(Fault::device,
                  "no host BLAS could be loaded (tried {}); install one, such as OpenBLAS",
                  loaded->error);
  }
  return *loaded;
}

// A single column has no use for its leading dimension.
bool stride_fits(const Matrix& matrix) {
  return matrix.leading_dimension <= largest_int || matrix.region.columns.count == 1;
}

int stride_of(const Matrix& matrix) {
  return static_cast<int>(matrix.leading_dimension <= largest_int ? matrix.leading_dimension
                                                                  : matrix.region.rows.count);
}

// The dimension that must be halved before 32-bit arguments can describe the product, if any.
Range Box::* too_large(const Product& product) {
  if (!stride_fits(product.c)) return &Box::columns;
  if (!stride_fits(product.a)) return product.a.transposed ? &Box::rows : &Box::depth;
  if (!stride_fits(product.b)) return product.b.transposed ? &Box::depth : &Box::columns;
  for (const auto side : {&Box::rows, &Box::columns, &Box::depth}) {
    if ((product.box().*side).count > largest_int) return side;
  }
  return nullptr;
}

}  // namespace

void gemm(const Product& product) {
  void* routine = library().gemm[product.type()];
  if (const auto side = too_large(product)) {
    Box box = product.box();
    const Index extent = (box.*side).count;
    box.*side = {0, extent / 2};
    gemm(product.part(box));
    box.*side = {extent / 2, extent - extent / 2};
    Product rest = product.part(box);
    if (side == &Box::depth) rest.beta = 1;
    gemm(rest);
    return;
  }
  with_type(product.type(), [&]<class T>(T) {
    const auto m = static_cast<int>(product.c.rows());
    const auto n = static_cast<int>(product.c.columns());
    const auto k = static_cast<int>(product.a.columns());
    const int lda = stride_of(product.a);
    const int ldb = stride_of(product.b);
    const int ldc = stride_of(product.c);
    const auto alpha = static_cast<T>(product.alpha);
    const auto beta = static_cast<T>(product.beta);
    reinterpret_cast<FortranGemm<T>>(routine)(
        product.a.transposed ? "T" : "N", product.b.transposed ? "T" : "N", &m, &n, &k, &alpha,
        product.a.elements<T>(), &lda, product.b.elements<T>(), &ldb, &beta,
        product.c.elements<T>(), &ldc, 1, 1);
  });
}

const std::string& blas_name() { return library().name; }

}  // namespace tessera::host
