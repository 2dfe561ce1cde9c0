// The names of the files that each process writes for itself.
#pragma once

#include <string>

#include "core/rank.hpp"

namespace tessera {

// `%p` becomes the process id and `%r` the rank. In a job of several ranks a name without `%r`
// gets the rank too: stats.json becomes stats.rank2.json.
std::string own_file_name(std::string pattern, const Rank& rank);

}  // namespace tessera
