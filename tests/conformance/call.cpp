#include "call.hpp"

namespace conformance {

Call Call::settled() const {
  Call call = *this;
  if (writes_triangle()) call.m = n;
  if (has_side()) call.k = side == TESSERA_LEFT ? m : n;
  if (!has_side()) call.side = TESSERA_LEFT;
  if (is_in_place()) call.beta = 0;
  if (!is_in_place()) call.diagonal = TESSERA_NON_UNIT;
  if (is(TESSERA_GEMM)) call.uplo = TESSERA_LOWER;
  if (!is(TESSERA_GEMM, TESSERA_GEMMT)) call.trans_b = TESSERA_NO_TRANSPOSE;
  if (is(TESSERA_SYMM, TESSERA_HEMM)) call.trans_a = TESSERA_NO_TRANSPOSE;
  const bool is_update = writes_triangle() && !is(TESSERA_GEMMT);
  if (is_update && is_complex(type) && trans_a != TESSERA_NO_TRANSPOSE) {
    call.trans_a = is_hermitian() ? TESSERA_CONJUGATE_TRANSPOSE : TESSERA_TRANSPOSE;
  }
  if (!is_complex(type) || is(TESSERA_HERK)) call.alpha.imag(0);
  if (!is_complex(type) || is(TESSERA_HERK, TESSERA_HER2K)) call.beta.imag(0);
  return call;
}

std::string Call::name() const {
  constexpr std::array names{"gemm", "gemmt", "symm",  "hemm", "syrk",
                             "herk", "syr2k", "her2k", "trmm", "trsm"};
  return join(format_of(type).letter, names.at(routine));
}

std::string Call::text() const {
  return join(name(), " ", m, "x", n, "x", k, " alpha=", alpha, " beta=", beta,
              layout == TESSERA_ROW_MAJOR ? " row-major" : " column-major",
              " side=", "LR"[side - TESSERA_LEFT], " uplo=", "UL"[uplo - TESSERA_UPPER],
              " trans=", "NTC"[trans_a - TESSERA_NO_TRANSPOSE],
              "NTC"[trans_b - TESSERA_NO_TRANSPOSE], diagonal == TESSERA_UNIT ? " unit" : "",
              " padding=", padding, " result=", format_of(type_of_c()).name,
              " activation=", activation, column_bias ? " column-bias" : "",
              row_bias ? " row-bias" : "", " seed=", seed);
}

Call random_call(Rng& rng, tessera_routine routine, tessera_type type, std::int64_t m,
                 std::int64_t n, std::int64_t k) {
  const auto flag = [&](int first, int last) { return static_cast<int>(rng.between(first, last)); };
  Call call{.routine = routine,
            .type = type,
            .m = m,
            .n = n,
            .k = k,
            .alpha = rng.one_of<Complex>({1, 1, 1, -1, 0.5, {-2, 1}, {1, -3}, {0, 1}, 2, 0}),
            .beta = rng.one_of<Complex>({0, 0, 1, 1, -3, {0.25, 2}, {1, 1}, {0, -1}}),
            .layout = flag(TESSERA_ROW_MAJOR, TESSERA_COLUMN_MAJOR),
            .side = flag(TESSERA_LEFT, TESSERA_RIGHT),
            .uplo = flag(TESSERA_UPPER, TESSERA_LOWER),
            .trans_a = flag(TESSERA_NO_TRANSPOSE, TESSERA_CONJUGATE_TRANSPOSE),
            .trans_b = flag(TESSERA_NO_TRANSPOSE, TESSERA_CONJUGATE_TRANSPOSE),
            .diagonal = flag(TESSERA_NON_UNIT, TESSERA_UNIT),
            .padding = rng.one_of<std::int64_t>({0, 0, 1, 13}),
            .seed = static_cast<std::uint64_t>(rng.between(1, 1'000'000))};
  if (routine == TESSERA_GEMM && rng.toss()) {
    call.result_type = rng.one_of<tessera_type>({0, type, scalar_type(type)});
    if (!is_complex(type)) {
      call.activation = flag(TESSERA_IDENTITY, TESSERA_GELU);
      call.column_bias = rng.toss();
      call.row_bias = rng.toss();
    }
  }
  return call.settled();
}

std::vector<Call> with_every_flag(const Call& call) {
  const auto flags = [](const Call& c) {
    return std::array{c.side, c.uplo, c.diagonal, c.trans_a, c.trans_b};
  };
  std::vector<Call> calls;
  for (int code = 0; code < 2 * 2 * 2 * 3 * 3; ++code) {
    Call next = call;
    next.side = TESSERA_LEFT + code % 2;
    next.uplo = TESSERA_UPPER + code / 2 % 2;
    next.diagonal = TESSERA_NON_UNIT + code / 4 % 2;
    next.trans_a = TESSERA_NO_TRANSPOSE + code / 8 % 3;
    next.trans_b = TESSERA_NO_TRANSPOSE + code / 24;
    if (flags(next.settled()) == flags(next)) calls.push_back(next.settled());
  }
  return calls;
}

Scalars::Scalars(const Call& call) {
  const tessera_type type = scalar_type(call.type);
  const tessera_type real = format_of(type).real;
  store_element(call.is(TESSERA_HERK) ? real : type, &alpha, 0, call.alpha);
  store_element(call.is(TESSERA_HERK, TESSERA_HER2K) ? real : type, &beta, 0, call.beta);
}

tessera_status invoke(tessera_engine* engine, const Call& call, const Addresses& at) {
  const Call& c = call;
  const auto with = [&](auto function, auto... rest) {
    return function(engine, c.type, c.layout, rest...);
  };
  switch (c.routine) {
    case TESSERA_GEMMT:
      return with(tessera_gemmt, c.uplo, c.trans_a, c.trans_b, c.n, c.k, at.alpha, at.a, at.lda,
                  at.b, at.ldb, at.beta, at.c, at.ldc);
    case TESSERA_SYMM:
    case TESSERA_HEMM:
      return with(c.is(TESSERA_SYMM) ? tessera_symm : tessera_hemm, c.side, c.uplo, c.m, c.n,
                  at.alpha, at.a, at.lda, at.b, at.ldb, at.beta, at.c, at.ldc);
    case TESSERA_SYRK:
    case TESSERA_HERK:
      return with(c.is(TESSERA_SYRK) ? tessera_syrk : tessera_herk, c.uplo, c.trans_a, c.n, c.k,
                  at.alpha, at.a, at.lda, at.beta, at.c, at.ldc);
    case TESSERA_SYR2K:
    case TESSERA_HER2K:
      return with(c.is(TESSERA_SYR2K) ? tessera_syr2k : tessera_her2k, c.uplo, c.trans_a, c.n, c.k,
                  at.alpha, at.a, at.lda, at.b, at.ldb, at.beta, at.c, at.ldc);
    case TESSERA_TRMM:
    case TESSERA_TRSM:
      return with(c.is(TESSERA_TRMM) ? tessera_trmm : tessera_trsm, c.side, c.uplo, c.trans_a,
                  c.diagonal, c.m, c.n, at.alpha, at.a, at.lda, at.c, at.ldc);
    default:
      if (c.is_fused()) {
        return with(tessera_gemm_fused, c.trans_a, c.trans_b, c.m, c.n, c.k, at.alpha, at.a, at.lda,
                    at.b, at.ldb, at.beta, at.c, at.ldc, &at.epilogue);
      }
      return with(tessera_gemm, c.trans_a, c.trans_b, c.m, c.n, c.k, at.alpha, at.a, at.lda, at.b,
                  at.ldb, at.beta, at.c, at.ldc);
  }
}

}  // namespace conformance
