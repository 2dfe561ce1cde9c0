// What a test program can ask of the OpenCL test layer, which it links and names in OPENCL_LAYERS.
//
// The layer always counts. These variables turn on its other jobs:
//   TEST_LAYER_STRICT_SVM=1        coarse-grained SVM that is as unforgiving as a GPU's
//   TEST_LAYER_BROKEN_PLATFORM=N   platform N fails to list its devices
//   TEST_LAYER_GPUS=a,,a           devices, in order, pose as GPUs with these UUIDs; empty: as it
//   is TEST_LAYER_FAIL=KIND:N         as fail(KIND, N) at start TEST_LAYER_DELAY_MS=N every
//   transfer starts N milliseconds late
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace layer {

// Commands that the driver accepted.
struct Traffic {
  std::int64_t bytes_written = 0;
  std::int64_t bytes_read = 0;
  std::int64_t bytes_svm_copied = 0;
  std::int64_t bytes_mapped = 0;
  std::map<const void*, std::int64_t> launches;  // by cl_device_id
  // By kind of command: "write", "read", "svm-copy", "map", "kernel".
  std::map<std::string, std::set<const void*>> queues;
  // Memory given to kernels, directly or wrapped in a buffer, that clSVMAlloc did not allocate.
  std::set<const void*> foreign_pointers;
};

// Returns the traffic since the last call.
Traffic take_traffic();

// References held, by kind: "context", "queue", "buffer", "svm", "program", "kernel", "event".
std::map<std::string, std::int64_t> live_handles();

// Fails the `nth` call of a kind from now, counting from 1. "kernel", "write", "read", "map",
// "allocate" and "build" fail in the call. "kernel-event" and "read-event" are accepted and not
// run, and only their event tells.
void fail(const std::string& kind, int nth);

// Calls off a failure still to come. Returns whether the last one asked for took place.
bool disarm();

}  // namespace layer
