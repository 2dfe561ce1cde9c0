// What several commands ask of the environment and the file system.
#pragma once

#include <glob.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace tessera::cli {

// Empty if it is not set.
inline std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  if (glob(pattern.c_str(), 0, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

}  // namespace tessera::cli
