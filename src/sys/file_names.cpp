#include "sys/file_names.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "sys/files.hpp"

namespace tessera {
namespace {

bool substitute(std::string& text, std::string_view mark, int value) {
  bool found = false;
  for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; found = true)
    text.replace(at, mark.size(), std::to_string(value));
  return found;
}

}  // namespace

std::string own_file_name(std::string pattern, const Rank& rank) {
  // Ranks on two nodes may have the same process id.
  substitute(pattern, "%p", getpid());
  const bool by_rank = substitute(pattern, "%r", rank.number);
  if (by_rank || rank.count == 1 || pattern.empty()) return pattern;
  // A pipe or a terminal takes them all. A folder is refused later, under its own name.
  std::error_code missing;
  const std::filesystem::file_status status = std::filesystem::status(pattern, missing);
  if ((exists(status) && !is_regular_file(status)) || is_stream_name(pattern)) return pattern;
  std::filesystem::path path = pattern;
  return path.replace_extension(fmt::format("rank{}{}", rank.number, path.extension().string()));
}

}  // namespace tessera
