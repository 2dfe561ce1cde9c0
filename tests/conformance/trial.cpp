#include "trial.hpp"

#include <doctest/doctest.h>

#include <cstring>

namespace conformance {
namespace {

constexpr Complex unread{NAN, NAN};
// NaN would hide a stray update.
constexpr double unwritten = -777;

Operand input(const Call& call, tessera_transpose transpose, std::int64_t rows,
              std::int64_t columns, std::int64_t padding) {
  if (transpose != TESSERA_NO_TRANSPOSE) std::swap(rows, columns);
  return {call.type, call.layout, false, rows, columns, padding, NAN};
}

Operand operand_a(const Call& call) {
  return input(call, call.trans_a, call.has_side() ? call.k : call.m, call.k, call.padding);
}

Operand operand_b(const Call& call) {
  const std::int64_t padding = 2 * call.padding;
  if (!call.has_b()) return input(call, call.trans_b, 0, 0, 0);
  if (call.has_side()) return input(call, call.trans_b, call.m, call.n, padding);
  if (call.is(TESSERA_GEMM, TESSERA_GEMMT)) {
    return input(call, call.trans_b, call.k, call.n, padding);
  }
  return input(call, call.trans_a, call.n, call.k, padding);
}

Operand bias(const Call& call, std::int64_t length) {
  return {scalar_type(call.type), TESSERA_COLUMN_MAJOR, false, length, 1, 0, NAN};
}

double activate(tessera_activation activation, double x) {
  if (activation == TESSERA_GELU) return x * (std::erfc(-x / std::sqrt(2.0)) / 2);
  return activation == TESSERA_RELU && x < 0 ? 0 : x;
}

Complex rounded(tessera_type type, Complex value) {
  Complex element;
  store_element(type, &element, 0, value);
  return load_element(type, &element);
}

// Which parts of a complex product are Inf and which NaN depends on the order of the operations.
bool agree(const Call& call, Complex found, Complex expected) {
  if (is_complex(call.type) && !is_finite(expected) && !call.is_trivial()) return !is_finite(found);
  return same(found.real(), expected.real()) && same(found.imag(), expected.imag());
}

// GELU costs a few roundings of x in the type of the sums. The result is rounded once.
bool is_near(const Call& call, double found, double x, double slack) {
  if (call.activation == TESSERA_GELU)
    slack += 4 * unit_roundoff(scalar_type(call.type)) * std::abs(x);
  if (slack == 0) return false;
  const double exact = activate(call.activation, x);
  return rounded(call.type_of_c(), exact - slack).real() <= found &&
         found <= rounded(call.type_of_c(), exact + slack).real();
}

// The items' copies of one operand, sentinels and all, one behind the other.
class Strided {
 public:
  Strided(std::vector<Trial>& items, Operand Trial::* operand, bool shared)
      : items_(std::span(items).first(shared ? 1 : items.size())),
        operand_(operand),
        shared_(shared) {
    for (Trial& item : items_) {
      const auto bytes = (item.*operand).bytes();
      memory_.insert(memory_.end(), bytes.begin(), bytes.end());
    }
  }

  void* data() { return &memory_[static_cast<char*>(first().data()) - first().bytes().data()]; }
  [[nodiscard]] std::int64_t stride() const {
    return shared_ ? 0 : std::ssize(first().bytes()) / size_of(first().type());
  }
  void give_back() const {
    const char* from = memory_.data();
    for (Trial& item : items_) {
      const auto bytes = (item.*operand_).bytes();
      std::memcpy(bytes.data(), from, bytes.size());
      from += bytes.size();
    }
  }

 private:
  [[nodiscard]] Operand& first() const { return items_.front().*operand_; }

  std::span<Trial> items_;
  Operand Trial::* operand_;
  bool shared_;
  std::vector<char> memory_;
};

}  // namespace

Trial::Trial(const Call& arguments, bool dense)
    : call(arguments.settled()),
      a(operand_a(call)),
      b(operand_b(call)),
      c(call.type_of_c(), call.layout, false, call.m, call.n, call.padding, unwritten),
      column_bias(bias(call, call.n)),
      row_bias(bias(call, call.m)),
      scalars_(call) {
  std::mt19937_64 random(call.seed);
  for (Operand* operand : {&a, &b, &c, &column_bias, &row_bias}) {
    dense ? operand->fill_nonzero_integers(random) : operand->fill_integers(random);
  }
  if (call.is(TESSERA_TRSM)) {
    // Dividing by these is exact. A real type takes the real parts of the first four.
    constexpr std::array<Complex, 6> pivots{{1, -2, {0.5, 0.5}, {-1, 1}, {0, 1}, {0, -2}}};
    for (std::int64_t i = 0; i < call.k; ++i) {
      a.set(i, i, pivots.at(random() % (is_complex(call.type) ? 6 : 4)));
    }
    aim_at(op(c));
  }
  hide_what_is_not_read();
}

void Trial::aim_at(const Dense& solution) {
  const Dense right = from_side(call.side, whole(call, a), solution);
  for (std::int64_t j = 0; j < call.n; ++j) {
    for (std::int64_t i = 0; i < call.m; ++i) c.set(i, j, right(i, j));
  }
}

void Trial::hide_what_is_not_read() {
  if (call.alpha == 0.0) {
    a.fill(unread);
    b.fill(unread);
  }
  if (call.is_in_place() ? call.alpha == 0.0 : call.beta == 0.0) c.fill(unread);
  for (std::int64_t j = 0; j < a.columns(); ++j) {
    for (std::int64_t i = 0; i < a.rows(); ++i) {
      if (!call.reads_a(i, j)) a.set(i, j, unread);
    }
  }
  for (std::int64_t j = 0; j < call.n; ++j) {
    for (std::int64_t i = 0; i < call.m; ++i) {
      if (!call.writes_c(i, j)) c.set(i, j, {unwritten, unwritten});
    }
  }
  if (call.is_hermitian()) {
    Operand& hermitian = call.has_side() ? a : c;
    for (std::int64_t i = 0; i < hermitian.rows(); ++i) hermitian.set(i, i, {hermitian(i, i), NAN});
  }
}

Addresses Trial::start() {
  before_ = Inputs{a, b, c};
  return {.alpha = &scalars_.alpha,
          .beta = &scalars_.beta,
          .a = a.data(),
          .lda = a.leading_dimension(),
          .b = b.data(),
          .ldb = b.leading_dimension(),
          .c = c.data(),
          .ldc = c.leading_dimension(),
          .epilogue = {.size = sizeof(tessera_epilogue),
                       .result_type = call.result_type,
                       .activation = call.activation,
                       .column_bias = call.column_bias ? column_bias.data() : nullptr,
                       .row_bias = call.row_bias ? row_bias.data() : nullptr}};
}

void Trial::allow_for(const Fixture& fixture) {
  // A term that is lost or misplaced costs at least alpha.
  if (size_of(call.type) == 2 && !fixture.sums_halves_exactly()) slack_ = std::abs(call.alpha) / 32;
}

std::string Trial::error() const {
  if (!a.same_as(before_->a)) return "A was changed";
  if (!b.same_as(before_->b)) return "B was changed";
  const Dense sums = reference(call, a, b, before_->c);
  Operand rest = c;
  for (std::int64_t j = 0; j < call.n; ++j) {
    for (std::int64_t i = 0; i < call.m; ++i) {
      if (!call.writes_c(i, j)) continue;
      const double x = sums(i, j).real() + (call.column_bias ? column_bias(j, 0) : 0) +
                       (call.row_bias ? row_bias(i, 0) : 0);
      const Complex expected = rounded(c.type(), {activate(call.activation, x), sums(i, j).imag()});
      if (!agree(call, c.at(i, j), expected) && !is_near(call, c(i, j), x, slack_)) {
        return join("C(", i, ", ", j, ") is ", c.at(i, j), " and not ", expected);
      }
      rest.copy_entry(i, j, before_->c);
    }
  }
  return rest.same_as(before_->c) ? "" : "the other triangle, or memory around C, was written";
}

Batch::Batch(const Call& call, std::int64_t count, Batching form, bool share_a, bool share_b)
    : form_(form), share_a_(share_a), share_b_(share_b) {
  items.reserve(count);
  for (Call next = call; std::ssize(items) < count; ++next.seed) {
    Trial& item = items.emplace_back(next);
    item.column_bias = items.front().column_bias;
    item.row_bias = items.front().row_bias;
    if (share_a) item.a = items.front().a;
    if (share_b) item.b = items.front().b;
  }
}

void Batch::run(const Fixture& fixture) {
  const Call& call = items.front().call;
  const Addresses first = items.front().start();
  const tessera_epilogue* epilogue = call.is_fused() ? &first.epilogue : nullptr;
  std::vector<const void*> as, bs;
  std::vector<void*> cs;
  for (Trial& item : items) {
    item.allow_for(fixture);
    const Addresses at = item.start();
    as.push_back(share_a_ ? first.a : at.a);
    bs.push_back(share_b_ ? first.b : at.b);
    cs.push_back(at.c);
  }
  if (form_ == Batching::pointers) {
    require_ok(tessera_gemm_batched(fixture.handle(), call.type, call.layout, call.trans_a,
                                    call.trans_b, call.m, call.n, call.k, first.alpha, as.data(),
                                    first.lda, bs.data(), first.ldb, first.beta, cs.data(),
                                    first.ldc, std::ssize(items), epilogue));
    return;
  }
  Strided a(items, &Trial::a, share_a_), b(items, &Trial::b, share_b_), c(items, &Trial::c, false);
  require_ok(tessera_gemm_strided_batched(
      fixture.handle(), call.type, call.layout, call.trans_a, call.trans_b, call.m, call.n, call.k,
      first.alpha, a.data(), first.lda, a.stride(), b.data(), first.ldb, b.stride(), first.beta,
      c.data(), first.ldc, c.stride(), std::ssize(items), epilogue));
  for (const Strided* operand : {&a, &b, &c}) operand->give_back();
}

std::string Batch::error() const {
  for (std::size_t item = 0; item < items.size(); ++item) {
    const std::string wrong = items[item].error();
    if (!wrong.empty()) return join("item ", item, ": ", wrong);
  }
  return "";
}

std::string Batch::text() const {
  return join(items.size(), " of ", items.front().call.text(),
              form_ == Batching::strides ? " strided" : " by pointers", share_a_ ? " one-A" : "",
              share_b_ ? " one-B" : "");
}

void expect_right(const Fixture& fixture, Trial& trial) {
  INFO(trial.call.text());
  trial.run(fixture);
  CHECK(trial.error() == std::string());
}

void expect_right(const Fixture& fixture, const Call& call) {
  Trial trial(call);
  expect_right(fixture, trial);
}

void expect_right(const Fixture& fixture, Batch& batch) {
  INFO(batch.text());
  batch.run(fixture);
  CHECK(batch.error() == std::string());
}

void expect_all_offloaded(const Fixture& fixture) {
  fixture.expect_work_on_target();
  Report report = fixture.report();
  if (report.host().used) return;
  for (auto& entry : report.routines) {
    INFO(entry.first);
    Tally& tally = entry.second;
    CHECK(tally.offloaded == tally.calls - tally.kept["trivial"]);
    CHECK(tally.offloaded_flops == tally.flops);
  }
}

}  // namespace conformance
