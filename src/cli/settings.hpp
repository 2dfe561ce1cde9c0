// The library's settings as the command line sees them: flags, help text and the reference table.
#pragma once

#include <tessera/tessera.hpp>

#include <map>
#include <string>
#include <vector>

namespace tessera::cli {

// Values by setting name. An empty value asks for the default, whatever the environment says.
using SettingValues = std::map<std::string, std::string>;

std::vector<tessera_setting_info> setting_table();

// Throws if a value is wrong.
Settings to_settings(const SettingValues& values);

// The flags, and the environment's values for the other settings. A command that overrides a
// setting checks it here, so that a wrong variable is not passed over in silence.
SettingValues with_environment(const SettingValues& flags);

// Whether the `log` setting is info or debug.
bool logs_information(const SettingValues& flags);

// The name that this process gives a `stats`, `trace` or `metrics` file.
std::string own_file_name(const std::string& pattern);

std::string settings_help();
std::string settings_markdown();

}  // namespace tessera::cli
