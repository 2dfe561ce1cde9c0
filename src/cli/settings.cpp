#include "settings.hpp"

#include <fmt/core.h>

#include <string_view>

#include "common/private_api.h"
#include "errors.hpp"
#include "system.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char letter : text) {
    if (letter == '|' || letter == '$' || letter == '<' || letter == '*') cell += '\\';
    cell += letter;
  }
  return cell;
}

std::string_view without_stop(std::string_view text) {
  return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
}

}  // namespace

std::vector<tessera_setting_info> setting_table() {
  std::vector<tessera_setting_info> table(tessera_setting_count());
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i].size = sizeof(tessera_setting_info);
    detail::check(tessera_setting_describe(i, &table[i]));
  }
  return table;
}

Settings to_settings(const SettingValues& values) {
  Settings settings;
  for (const auto& [name, value] : values) settings.set(name, value);
  return settings;
}

SettingValues with_environment(const SettingValues& flags) {
  SettingValues values = flags;
  Settings checked = to_settings(flags);
  for (const tessera_setting_info& setting : setting_table()) {
    const auto [entry, added] = values.emplace(setting.name, environment(setting.variable));
    entry->second = trimmed(entry->second);
    try {
      if (added) checked.set(entry->first, entry->second);
    } catch (const Error& error) {
      throw InputError(fmt::format("{}: {}", setting.variable, error.what()));
    }
  }
  return values;
}

bool logs_information(const SettingValues& flags) {
  const std::string fallback = environment("TESSERA_LOG");
  const std::string level = lowered(trimmed(flags.contains("log") ? flags.at("log") : fallback));
  return level == "info" || level == "debug";
}

std::string own_file_name(const std::string& pattern) {
  return detail::text(tessera_private_file_name, pattern.c_str());
}

std::string settings_help() {
  std::string help = "Settings (before or after the command; a flag beats its variable):\n";
  for (const tessera_setting_info& setting : setting_table()) {
    help += wrapped(fmt::format("  --{:<26}", fmt::format("{} VALUE", setting.name)),
                    fmt::format("{}. Values: {}. Default: {}. [{}]", without_stop(setting.help),
                                setting.values, setting.fallback, setting.variable));
  }
  return help;
}

std::string settings_markdown() {
  std::string page = "| setting | variable | meaning | values | default |\n|---|---|---|---|---|\n";
  for (const tessera_setting_info& setting : setting_table()) {
    page += fmt::format("| `{}` | `{}` | {} | {} | {} |\n", setting.name, setting.variable,
                        table_cell(setting.help), table_cell(setting.values),
                        table_cell(setting.fallback));
  }
  return page;
}

}  // namespace tessera::cli
