// One call of any kind, from making its operands to checking its result, and what a fault leaves.
#pragma once

#include <functional>
#include <memory>

#include "conformance/resident_matrix.hpp"
#include "conformance/trial.hpp"
#include "layer/layer.hpp"

namespace conformance {

struct Workload {
  // Also TESSERA_POTRF and TESSERA_GETRF, of order n, and TESSERA_GEMM_BATCHED.
  Call call;
  // On resident matrices. A GEMM is then a chain of three products of order n, all kept alive.
  bool resident = false;
  // Random numbers, whose result is not checked, in place of those with an exact one.
  bool rounds = false;
  std::int64_t items = 1;

  [[nodiscard]] Workload with_seed(std::uint64_t seed) const;
  [[nodiscard]] std::string text() const;
};

struct Done {
  tessera_status status = TESSERA_OK;
  std::string error;  // what is wrong, or the library's message; empty if all is right
  std::string bits;   // of the result
  // The caller's memory. It is protected once the call returns, so that a late access is a crash.
  std::vector<std::shared_ptr<void>> memory;
};

Done perform(const Fixture& fixture, const Workload& workload);

// GEMM, TRSM, Cholesky and LU, of two or three tiles of 8 each way. None survives being run twice.
std::vector<Workload> four_routines(tessera_type type = TESSERA_F32);
inline const Workload resident_chain{.call = {.n = 13}, .resident = true};
inline const Workload small_batch{
    .call = {.routine = TESSERA_GEMM_BATCHED, .m = 8, .n = 7, .k = 6, .beta = 3}, .items = 9};

// The comma list in CONFORMANCE_FAULT.
std::vector<std::string> kinds_of_call();
inline bool is_thorough() { return variable("FAULTS_THOROUGH") == "1"; }

// Tiles of 8, dealt evenly to these devices.
Overrides tiny_tiles(const std::string& devices, Overrides more = {});

Device device_of(const Fixture& fixture, const std::string& id);

// The library's warnings since the last call. From the first call on they are not printed.
std::vector<std::string> take_warnings();
void expect_warnings(const std::string& device, std::int64_t least, std::int64_t most);

std::map<std::string, std::int64_t> open_handles();

// Waits for it, and gives up after a minute.
bool eventually(const std::function<bool()>& holds);

}  // namespace conformance
