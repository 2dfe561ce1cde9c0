#include "bench/call.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

std::size_t index_of(Type type) { return static_cast<std::size_t>(type) - TESSERA_F32; }

double real(std::int64_t value) { return static_cast<double>(value); }

Extent stored(std::int64_t rows, std::int64_t columns, tessera_transpose trans) {
  return transposes(trans) ? Extent{columns, rows} : Extent{rows, columns};
}

}  // namespace

const char* name_of(Type type) {
  constexpr std::array names = {"f32", "f64", "c64", "c128", "f16", "bf16"};
  return names.at(index_of(type));
}

const char* word_for(Precision precision) {
  constexpr std::array words = {"strict", "compensated", "tf32"};
  return words.at(static_cast<std::size_t>(precision));
}

Precision precision_named(const std::string& setting) {
  const std::string value = lowered(setting);
  if (value == "compensated") return Precision::compensated;
  return value == "tf32" ? Precision::tf32 : Precision::strict;
}

const char* word_for(std::int32_t flag) {
  constexpr std::array<std::pair<std::int32_t, const char*>, 9> words{{
      {TESSERA_LEFT, "left"},
      {TESSERA_RIGHT, "right"},
      {TESSERA_LOWER, "lower"},
      {TESSERA_UPPER, "upper"},
      {TESSERA_NO_TRANSPOSE, "n"},
      {TESSERA_TRANSPOSE, "t"},
      {TESSERA_CONJUGATE_TRANSPOSE, "c"},
      {TESSERA_NON_UNIT, "non-unit"},
      {TESSERA_UNIT, "unit"},
  }};
  for (const auto& [value, word] : words) {
    if (value == flag) return word;
  }
  return "";
}

double Shape::flops() const { return 2 * real(m) * real(n) * real(k); }

std::string Shape::name() const {
  return m == n && n == k ? std::to_string(m) : fmt::format("{}x{}x{}", m, n, k);
}

Call Call::fitted() const {
  Call call = *this;
  const Form form = info().form;
  if (form != Form::symmetric && form != Form::triangular) call.side = 0;
  if (form == Form::general && routine != TESSERA_GEMMT) call.uplo = 0;
  if (routine == TESSERA_GETRF || routine == TESSERA_GESV) call.uplo = 0;
  if (form == Form::symmetric || factors()) call.trans_a = 0;
  if (form != Form::general) call.trans_b = 0;
  if (form != Form::triangular) call.diagonal = 0;
  if (routine != TESSERA_GEMM_BATCHED) call.count = 1;

  if ((form == Form::rank_k || form == Form::rank_2k) && transposes(trans_a)) {
    call.trans_a = info().hermitian ? TESSERA_CONJUGATE_TRANSPOSE : TESSERA_TRANSPOSE;
  }
  for (tessera_transpose* trans : {&call.trans_a, &call.trans_b}) {
    if (transposes(*trans) && !is_complex(type)) *trans = TESSERA_TRANSPOSE;
  }

  if (call.writes_triangle()) call.shape.m = shape.n;
  if (call.side != 0) call.shape.k = side == TESSERA_LEFT ? shape.m : shape.n;
  if (form == Form::factorisation) call.shape.k = std::min(call.shape.m, shape.n);
  if (solves()) call.shape.k = shape.m;
  if (needs_fp64(type) || is_half(type)) call.precision = Precision::strict;
  return call;
}

Call Call::corner(std::int64_t edge) const {
  Call call = *this;
  call.shape = {std::min(shape.m, edge), std::min(shape.n, edge), std::min(shape.k, edge)};
  call.count = std::min(count, edge);
  return call;
}

double Call::coarse_epsilon() const {
  if (type == Type::bf16) return 0x1p-7;
  return type == Type::f16 || (precision == Precision::tf32 && !needs_fp64(type)) ? 0x1p-10 : 0;
}

Extent Call::a() const {
  if (info().form == Form::factorisation) return {shape.m, shape.n};
  return side != 0 ? Extent{shape.k, shape.k} : stored(shape.m, shape.k, trans_a);
}

Extent Call::b() const {
  if (side != 0 || solves()) return {shape.m, shape.n};
  if (info().form == Form::rank_k || factors()) return {};
  return info().form == Form::rank_2k ? a() : stored(shape.k, shape.n, trans_b);
}

double Call::flops() const {
  if (factors()) {
    const double k = real(shape.k);
    const double longer = solves() ? k : real(std::max(shape.m, shape.n));
    const double factoring = k * k * (longer - k / 3) * (uplo != 0 ? 0.5 : 1);
    return (factoring + (solves() ? shape.flops() : 0)) * (is_complex(type) ? 4 : 1);
  }
  const bool half = in_place() || (writes_triangle() && info().form != Form::rank_2k);
  return shape.flops() * real(count) * (half ? 0.5 : 1) * (is_complex(type) ? 4 : 1);
}

double Call::bytes() const {
  constexpr double check_bytes_per_row = 48;
  // A solve also has its factors, and those of two mixed-precision solves at half the size. The
  // check of f16 and bf16 works on copies in f32.
  const double elements =
      (real(a().size()) * (solves() ? 3 : 1) + real(b().size()) + real(shape.m * shape.n)) *
      (is_half(type) ? 3 : 1);
  return real(count) *
         (elements * static_cast<double>(size_of(type)) + check_bytes_per_row * real(shape.m));
}

std::string Call::blas_name() const {
  const RoutineInfo* own = &info();
  if (own->hermitian && !is_complex(type)) --own;
  return fmt::format("{}{}", "sdczhb"[index_of(type)], own -> library);
}

std::vector<std::pair<std::string, std::string>> Call::flags() const {
  std::vector<std::pair<std::string, std::string>> all = {
      {"side", word_for(side)},
      {"uplo", word_for(uplo)},
      {"trans", std::string(word_for(trans_a)) + word_for(trans_b)},
      {"diag", word_for(diagonal)}};
  std::erase_if(all, [](const auto& flag) { return flag.second.empty(); });
  return all;
}

std::string Call::name() const {
  std::vector<std::string> words;
  for (const auto& [option, word] : flags()) words.push_back(word);
  return joined({info().name, words.empty() ? "" : fmt::format("({})", joined(words, ", ")),
                 name_of(type), precision == Precision::strict ? "" : word_for(precision)},
                " ");
}

std::string Call::size_name() const {
  if (solves()) {
    return fmt::format("{}, {} right-hand side{}", shape.m, shape.n, shape.n == 1 ? "" : "s");
  }
  if (routine != TESSERA_GEMM_BATCHED) return shape.name();
  return fmt::format("{}, count {}", shape.name(), count);
}

}  // namespace tessera::cli
