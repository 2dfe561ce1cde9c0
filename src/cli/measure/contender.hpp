// One way of doing a product, run once with its time, its check and its statistics.
#ifndef TESSERA_CLI_MEASURE_CONTENDER_HPP
#define TESSERA_CLI_MEASURE_CONTENDER_HPP

#include <tessera/tessera.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine_reports.hpp"
#include "measure/problem.hpp"
#include "peers/peer.hpp"

namespace tessera::cli {

enum class Storage : std::uint8_t {
  caller,    // the caller's own arrays
  engine,    // the engine's matrices, written anew: times the unmaps, the product and C's map
  resident,  // the engine's matrices, written once: times the product and C's map
};

struct Run {
  double seconds = 0;
  std::vector<DeviceWork> work;
  std::string failure;   // the result is wrong, or a device failed
  std::string declined;  // the run does not show what was asked, though nothing is wrong
};

// Runs one problem, as often as it is called. Holds the memory that this takes.
using Trial = std::function<Run()>;

// Given a problem, which must outlive the trial.
using Contender = std::function<Trial(Problem&)>;

// What the statistics must show for a run to count.
struct Claim {
  std::vector<std::string> devices;  // no other device works; empty for any
  std::string memory;                // the mode of every OpenCL device; empty for any
  std::string min_flops;             // the user's setting, which may keep a call on the host
};

// Fills in `failure` or `declined` unless the run's work bears out the claim and the flops.
void hold_to(const Claim& claim, double flops, Run& run);

Contender peer_contender(const std::shared_ptr<Peer>& peer);

// The engine must outlive the contender. Only a real GEMM runs on the engine's matrices.
Contender engine_contender(Engine& engine, Storage storage, const Claim& claim);

}  // namespace tessera::cli

#endif
