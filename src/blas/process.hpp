// The process's one engine, from the first call through forks to exit. It is never destroyed.
#pragma once

#include <atomic>

#include "library.hpp"
#include "totals.hpp"

namespace tessera::blas {

extern Library library;
extern Totals totals;

// Null until it is made, if a setting is wrong, and once the process is exiting.
extern std::atomic<tessera_engine*> current_engine;

// The same, after making the engine if nobody has tried yet. A failure is reported once.
tessera_engine* start_engine();

// An engine on the host alone that ignores the environment, or null. It serves the routines that
// the program's BLAS lacks while there is no other.
tessera_engine* spare_engine();

// While one lives, its thread may be using a driver, so exit waits before the drivers unload.
// Read `current_engine` only after making it.
class Visit {
 public:
  Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();
};

// To be called when a driver may have started.
void precede_drivers_at_exit();

// To be called before a call is passed on.
void wait_out_exit();

}  // namespace tessera::blas
