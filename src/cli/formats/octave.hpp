// The text that Octave's `save` writes, whose comments say what its numbers mean.
#pragma once

#include "dense.hpp"
#include "source.hpp"

namespace tessera::cli::formats {

// Whether the text has comments that give a variable's name and type.
bool is_octave_text(std::string_view text);

// The only variable, in f64 or c128. Throws InputError for a type that is no matrix.
Dense read_octave(const Source& text, const MemoryBudget& budget);

}  // namespace tessera::cli::formats
