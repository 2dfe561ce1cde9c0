// The gzip wrapper, around any format.
#pragma once

#include <functional>

#include "sink.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// What a gzip file holds; any other source as it is. Throws InputError if the file is damaged, or
// holds more than the budget has left, which it finds out without taking that memory.
Source gunzip(const Source& source, const MemoryBudget& budget);

// Compresses what `fill` gives to its drain, and passes it on to `out`.
void gzip(const std::function<void(const Sink::Drain&)>& fill, const Sink::Drain& out);

}  // namespace tessera::cli::formats
