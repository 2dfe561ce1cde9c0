// JSON on one line, also where a list is too long to be held as a tree.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tessera::cli {

// In ASCII, with U+FFFD for the bytes of a name that are not UTF-8.
inline std::string json_text(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
}

inline constexpr std::string_view json_list_end = "]}";

// The object with one more member, a list, up to where its items and `json_list_end` follow.
inline std::string json_before_list(nlohmann::ordered_json object, const char* key) {
  object[key] = nlohmann::ordered_json::array();
  std::string text = json_text(object);
  text.resize(text.size() - json_list_end.size());
  return text;
}

}  // namespace tessera::cli
