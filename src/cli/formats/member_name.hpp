// The NAME of FILE:NAME, in a file that holds several matrices.
#pragma once

#include <string>
#include <vector>

#include "source.hpp"

namespace tessera::cli::formats {

// The index of `name`, or of the only member for an empty name. Else throws InputError with the
// nearest names. `noun` is what the format calls a member.
std::size_t choose_member(const std::vector<std::string>& names, const std::string& name,
                          std::string_view noun, const Source& source);

}  // namespace tessera::cli::formats
