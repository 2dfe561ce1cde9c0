// Statistics, traces, metrics and plots: losing one fails the command, but never costs its result.
#pragma once

#include <tessera/tessera.hpp>

#include <functional>

namespace tessera::cli {

// Calls `write`, and keeps what it throws for `require_side_outputs`.
void write_side_output(const std::function<void()>& write);

// Ends the engine, which writes its files as side outputs.
void close_engine(Engine& engine);

// For the end of a command. Throws an error that names all that was not written.
void require_side_outputs();

}  // namespace tessera::cli
