#include "member_name.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "characters.hpp"

namespace tessera::cli::formats {
namespace {

// Pairs of neighbouring letters. Unlike an edit distance, comparing them takes near-linear time,
// and finds a name of which only a part was typed.
std::vector<int> letter_pairs(std::string_view name) {
  std::vector<int> pairs;
  for (std::size_t i = 1; i < std::min<std::size_t>(name.size(), 256); ++i) {
    pairs.push_back(to_lower(name[i - 1]) * 256 + to_lower(name[i]));
  }
  std::sort(pairs.begin(), pairs.end());
  return pairs;
}

std::string nearest_names(const std::vector<std::string>& names, const std::string& name) {
  const std::vector<int> wanted = letter_pairs(name);
  std::vector<std::pair<double, std::size_t>> ranking;
  for (const std::string& other : names) {
    const std::vector<int> pairs = letter_pairs(other);
    std::vector<int> common;
    std::set_intersection(wanted.begin(), wanted.end(), pairs.begin(), pairs.end(),
                          std::back_inserter(common));
    const double likeness =
        static_cast<double>(common.size()) / static_cast<double>(wanted.size() + pairs.size() + 1);
    ranking.emplace_back(-likeness, ranking.size());
  }
  const std::size_t shown = std::min<std::size_t>(ranking.size(), 5);
  std::partial_sort(ranking.begin(), ranking.begin() + shown, ranking.end());
  std::string list;
  for (std::size_t i = 0; i < shown; ++i) {
    list += (i == 0 ? "" : ", ") + excerpt(names[ranking[i].second], 200);
  }
  if (shown < ranking.size()) list += fmt::format(" and {} more", ranking.size() - shown);
  return list;
}

}  // namespace

std::size_t choose_member(const std::vector<std::string>& names, const std::string& name,
                          std::string_view noun, const Source& source) {
  if (names.empty()) source.fail(fmt::format("it holds no {}s", noun));
  if (name.empty() && names.size() == 1) return 0;
  if (name.empty()) {
    source.fail(fmt::format("it holds {} {}s; choose one, as in {}:NAME. It has {}", names.size(),
                            noun, source.name, nearest_names(names, name)));
  }
  // Of two with one name, NumPy reads the later.
  const auto found = std::find(names.rbegin(), names.rend(), name);
  if (found != names.rend()) return static_cast<std::size_t>(names.rend() - found) - 1;
  source.fail(fmt::format("there is no {} {}; the nearest are {}", noun, excerpt(name, 200),
                          nearest_names(names, name)));
}

}  // namespace tessera::cli::formats
