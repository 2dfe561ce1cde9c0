// The C ABI's handles, and the one place where exceptions become status codes.
#pragma once

#include <pthread.h>
#include <tessera/tessera.h>

#include <memory>

#include "api/engine.hpp"
#include "core/error.hpp"

struct tessera_settings {
  tessera::ExplicitSettings values;
};

struct tessera_engine {
  std::shared_ptr<tessera::Engine> engine;
};

struct tessera_matrix {
  std::shared_ptr<tessera::Engine> engine;  // whose device may hold the memory
  std::unique_ptr<tessera::OwnedMatrix> matrix;
};

namespace tessera {

// Turns the exception that is being handled into this thread's last error.
tessera_status report_exception() noexcept;

template <class Body>
tessera_status guarded(Body body) {
  // Devices work in a call's memory until it returns, so pthread_cancel has to wait for that.
  int cancellable = PTHREAD_CANCEL_ENABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
  tessera_status status = TESSERA_OK;
  try {
    body();
  } catch (...) {
    status = report_exception();
  }
  pthread_setcancelstate(cancellable, nullptr);
  return status;
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(Fault::argument, "{} is a null pointer", name);
  return *pointer;
}

inline Engine& engine_of(tessera_engine* engine) { return *required(engine, "engine").engine; }

}  // namespace tessera
