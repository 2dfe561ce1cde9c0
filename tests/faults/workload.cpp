#include "workload.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "conformance/factors.hpp"

namespace conformance {
namespace {

// Copies of the operands in pages of their own, for the length of one call.
class Loan {
 public:
  explicit Loan(Done& done) : done_(done) {}

  void* of(std::span<char> bytes) {
    const std::size_t size = bytes.size();
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    done_.memory.emplace_back(pages, [size](void* memory) { munmap(memory, size); });
    lent_.emplace_back(bytes, pages);
    return std::memcpy(pages, bytes.data(), size);
  }
  void* of(Operand& x) {
    return static_cast<char*>(of(x.bytes())) + (static_cast<char*>(x.data()) - x.bytes().data());
  }

  void end(tessera_status status) {
    for (const auto& [bytes, pages] : lent_) {
      std::memcpy(bytes.data(), pages, bytes.size());
      mprotect(pages, bytes.size(), PROT_NONE);
      done_.bits.append(bytes.data(), bytes.size());
    }
    require_ok(status);
  }

 private:
  Done& done_;
  std::vector<std::pair<std::span<char>, void*>> lent_;
};

Trial trial_of(const Workload& workload, const Call& call) {
  Trial trial(call, true);
  if (!workload.rounds) return trial;
  std::mt19937_64 random(call.seed);
  for (Operand* operand : {&trial.a, &trial.b, &trial.c}) operand->fill_reals(random);
  for (std::int64_t i = 0; call.is(TESSERA_TRSM) && i < trial.call.k; ++i) {
    trial.a.set(i, i, trial.a.at(i, i) + 3.0);
  }
  return trial;
}

void perform_level3(const Fixture& fixture, const Workload& workload, Done& done) {
  Trial trial = trial_of(workload, workload.call);
  Addresses at = trial.start();
  Loan loan(done);
  at.a = loan.of(trial.a);
  at.b = loan.of(trial.b);
  at.c = loan.of(trial.c);
  loan.end(invoke(fixture.handle(), trial.call, at));
  if (!workload.rounds) done.error = trial.error();
}

void perform_batch(const Fixture& fixture, const Workload& workload, Done& done) {
  Call call = workload.call;
  call.routine = TESSERA_GEMM;
  std::vector<Trial> items;
  for (; std::ssize(items) < workload.items; ++call.seed) items.push_back(trial_of(workload, call));
  Loan loan(done);
  std::vector<void*> as, bs, cs;
  Addresses at{};
  for (Trial& item : items) {
    at = item.start();
    as.push_back(loan.of(item.a));
    bs.push_back(loan.of(item.b));
    cs.push_back(loan.of(item.c));
  }
  loan.end(tessera_gemm_batched(fixture.handle(), call.type, call.layout, call.trans_a,
                                call.trans_b, call.m, call.n, call.k, at.alpha, as.data(), at.lda,
                                bs.data(), at.ldb, at.beta, cs.data(), at.ldc, workload.items,
                                nullptr));
  for (const Trial& item : items) {
    if (!workload.rounds && done.error.empty()) done.error = item.error();
  }
}

Dense result_in(const ResidentMatrix& matrix, Done& done) {
  Dense values = matrix.read();
  done.bits.append(reinterpret_cast<const char*>(values.entries.data()),
                   values.entries.size() * sizeof(Complex));
  return values;
}

void perform_chain(const Fixture& fixture, const Workload& workload, Done& done) {
  const tessera_type type = workload.call.type;
  const std::int64_t n = workload.call.n;
  Rng rng(workload.call.seed);
  Dense model = (workload.rounds ? random_reals : random_integers)(rng, type, n, n);
  // With two terms in each sum, the integers stay exact in every type.
  const Dense factor =
      workload.rounds ? random_reals(rng, type, n, n) : tabulate(n, n, [&](auto i, auto j) {
        return Complex((i == j) - (i == (j + n / 2) % n));
      });
  const ResidentMatrix b(fixture, type, factor);
  std::vector<ResidentMatrix> links;
  links.emplace_back(fixture, type, model, workload.call.layout);
  for (int link = 0; link < 3; ++link) {
    links.emplace_back(fixture, type, n, n);
    start_product(fixture, links[link], b, links.back());
    model = model * factor;
  }
  const Dense found = result_in(links.back(), done);
  if (!workload.rounds) done.error = difference(found, model);
}

void perform_factorisation(const Fixture& fixture, const Workload& workload, Done& done) {
  const Call& call = workload.call;
  const bool is_lu = call.is(TESSERA_GETRF);
  const std::int64_t n = call.n;
  Rng rng(call.seed);
  Factored known =
      is_lu ? known_lu(rng, call.type, n, n) : known_cholesky(rng, call.type, call.uplo, n);
  if (workload.rounds) {
    known.a = random_reals(rng, call.type, n, n);
    for (std::int64_t i = 0; !is_lu && i < n; ++i) known.a(i, i) = 2.0 * n;
  }
  if (!is_lu) known.a = triangle_of(known.a, call.uplo);

  std::vector<std::int64_t> pivots(known.pivots.size());
  Dense found(0, 0);
  if (workload.resident) {
    const ResidentMatrix a(fixture, call.type, known.a, call.layout);
    (is_lu ? start(tessera_matrix_lu, fixture, a)
           : start(tessera_matrix_cholesky, fixture, call.uplo, a))
        .wait();
    found = result_in(a, done);
    if (is_lu) require_ok(tessera_matrix_pivots(a, pivots.data()));
  } else {
    Operand a = stored(known.a, call.type, call.layout);
    Loan loan(done);
    void* data = loan.of(a);
    const std::int64_t lda = a.leading_dimension();
    if (is_lu) {
      void* ipiv = loan.of({reinterpret_cast<char*>(pivots.data()), n * sizeof pivots[0]});
      loan.end(tessera_getrf(fixture.handle(), call.type, call.layout, n, n, data, lda,
                             static_cast<std::int64_t*>(ipiv), nullptr));
    } else {
      loan.end(tessera_potrf(fixture.handle(), call.type, call.layout, call.uplo, n, data, lda,
                             nullptr));
    }
    found = op(a);
    if (!a.sentinels_intact()) done.error = "memory around A was written";
  }
  if (workload.rounds) return;
  if (pivots != known.pivots) done.error = "the pivots are wrong";
  done.error += difference(found, known.factors);
}

void perform_resident_solve(const Fixture& fixture, const Workload& workload, Done& done) {
  const Call& call = workload.call;
  Rng rng(call.seed);
  const Dense t = random_triangle(rng, call.type, call.uplo, call.m);
  const Dense x =
      (workload.rounds ? random_reals : random_integers)(rng, call.type, call.m, call.n);
  const ResidentMatrix a(fixture, call.type, t), b(fixture, call.type, t * x, call.layout);
  start(tessera_matrix_trsm, fixture, TESSERA_LEFT, call.uplo, plain, TESSERA_NON_UNIT, a, b);
  const Dense found = result_in(b, done);
  if (!workload.rounds) done.error = difference(found, x);
}

// Takes the place of stderr, and lets all but the library's messages through.
struct Listener {
  Listener() {
    const auto hear = [](void* cookie, const char* data, std::size_t size) -> ssize_t {
      const std::string_view text(data, size);
      if (!text.starts_with("tessera: ")) return write(STDERR_FILENO, data, size);
      auto& self = *static_cast<Listener*>(cookie);
      const std::lock_guard lock(self.mutex);
      self.lines.emplace_back(text);
      return static_cast<ssize_t>(size);
    };
    stderr = fopencookie(this, "w", {nullptr, hear, nullptr, nullptr});
    (void)std::setvbuf(stderr, nullptr, _IONBF, 0);
  }

  std::mutex mutex;
  std::vector<std::string> lines;
};

}  // namespace

Workload Workload::with_seed(std::uint64_t seed) const {
  Workload other = *this;
  other.call.seed = seed;
  return other;
}

std::string Workload::text() const {
  Call plain_call = call;
  std::string kind = resident ? "resident " : "";
  if (call.routine > TESSERA_TRSM) {
    plain_call.routine = TESSERA_GEMM;
    kind += call.is(TESSERA_POTRF) ? "Cholesky" : call.is(TESSERA_GETRF) ? "LU" : "a batch";
    kind += ", with the arguments ";
  }
  return kind + plain_call.text();
}

Done perform(const Fixture& fixture, const Workload& workload) {
  Done done;
  try {
    if (workload.call.is(TESSERA_POTRF, TESSERA_GETRF)) {
      perform_factorisation(fixture, workload, done);
    } else if (workload.call.is(TESSERA_GEMM_BATCHED)) {
      perform_batch(fixture, workload, done);
    } else if (!workload.resident) {
      perform_level3(fixture, workload, done);
    } else {
      (workload.call.is(TESSERA_TRSM) ? perform_resident_solve : perform_chain)(fixture, workload,
                                                                                done);
    }
  } catch (const tessera::Error& error) {
    done.status = error.status();
    done.error = error.what();
  }
  return done;
}

std::vector<Workload> four_routines(tessera_type type) {
  return {{{.type = type, .m = 15, .n = 14, .k = 13, .alpha = 2, .beta = 3, .padding = 1}},
          {{.routine = TESSERA_TRSM, .type = type, .m = 15, .n = 14, .alpha = 2}},
          {{.routine = TESSERA_POTRF, .type = type, .n = 21}},
          {{.routine = TESSERA_GETRF, .type = type, .n = 21}}};
}

std::vector<std::string> kinds_of_call() {
  std::vector<std::string> kinds;
  std::istringstream words(variable("CONFORMANCE_FAULT"));
  for (std::string kind; std::getline(words, kind, ',');) kinds.push_back(kind);
  REQUIRE(!kinds.empty());
  return kinds;
}

Overrides tiny_tiles(const std::string& devices, Overrides more) {
  more.insert({{"devices", devices}, {"tile", "8"}, {"split", "even"}});
  return more;
}

Device device_of(const Fixture& fixture, const std::string& id) {
  for (const Device& device : fixture.report().devices) {
    if (device.id == id) return device;
  }
  throw std::runtime_error("there is no device " + id);
}

std::vector<std::string> take_warnings() {
  static auto* const listener = new Listener;
  const std::lock_guard lock(listener->mutex);
  return std::exchange(listener->lines, {});
}

void expect_warnings(const std::string& device, std::int64_t least, std::int64_t most) {
  std::string all;
  std::int64_t count = 0;
  for (const std::string& line : take_warnings()) {
    all += line;
    ++count;
    CHECK_MESSAGE(line.find(device) != std::string::npos, line);
  }
  CHECK_MESSAGE((least <= count && count <= most), count, " warnings:\n", all);
}

std::map<std::string, std::int64_t> open_handles() {
  auto handles = layer::live_handles();
  std::erase_if(handles, [](const auto& kind) { return kind.second == 0; });
  return handles;
}

bool eventually(const std::function<bool()>& holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace conformance
