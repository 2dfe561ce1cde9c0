// Other ways to multiply, called as their own users call them, for Tessera to be timed against.
#ifndef TESSERA_CLI_PEERS_PEER_HPP
#define TESSERA_CLI_PEERS_PEER_HPP

#include <memory>
#include <stdexcept>
#include <string>

#include "engine_reports.hpp"
#include "measure/problem.hpp"

namespace tessera::cli {

// The peer is not installed, or cannot take this problem. It is left out, which is no failure.
class PeerUnavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  // Its library and version, for the report.
  [[nodiscard]] virtual std::string description() const = 0;

  // The call itself, or one with the same flops where the peer lacks its routine.
  [[nodiscard]] virtual Call stand_in(const Call& call) const { return call; }

  // What a user would do once, such as allocating. Called before every product, and not timed.
  virtual void prepare(Problem& /*problem*/) {}

  // From the problem's A and B to its C, all in the host's memory.
  virtual void run(Problem& problem) = 0;
};

// Drops the variables that hold OpenBLAS to slower kernels. They are read when it is loaded, so
// this comes before any engine is made.
void free_host_blas_kernels();

// Both throw PeerUnavailable. CLBlast is given real GEMMs only.
std::unique_ptr<Peer> open_host_blas();
std::unique_ptr<Peer> open_clblast(const DeviceInfo& device);

}  // namespace tessera::cli

#endif
