// The limits that control groups, of either version, put on this process's memory.
#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tessera {

// The number after the word `key` in a file, or without a key its first word.
inline std::optional<std::uint64_t> number_in_file(const std::string& path,
                                                   std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word;) {
    if (word == key) break;
  }
  std::uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct MemoryGroup {
  std::string folder;
  bool unified = true;  // version 2
  std::uint64_t limit = 0;
};

// Every ancestor's limit binds. A container often sees only its own group, at the mount's root.
// `root` is the folder that holds proc/ and sys/.
inline std::vector<MemoryGroup> limiting_groups(const std::string& root = "") {
  std::vector<MemoryGroup> groups;
  std::ifstream list(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(list, id, ':') &&
                                          std::getline(list, controllers, ':') &&
                                          std::getline(list, path);) {
    const bool unified = controllers.empty();
    if (!unified && controllers.find("memory") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory");
    for (;; path.resize(path.rfind('/'))) {
      const std::string folder = mount + path;
      if (auto limit =
              number_in_file(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")))
        groups.push_back({folder, unified, *limit});
      if (path.find('/') == std::string::npos) break;
    }
  }
  return groups;
}

}  // namespace tessera
