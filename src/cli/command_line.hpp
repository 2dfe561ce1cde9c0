// What the command lines of `tessera` and `tessera-mpi` share. It is all inline, since each source
// that includes CLI11 takes long to compile.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>

#include "commands/gemm.hpp"
#include "errors.hpp"
#include "settings.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {

using Texts = std::vector<std::string>;

inline constexpr auto settings_group = "Settings";

// The settings stand in the footer, which every command shares and which wraps its lines.
class HelpLayout final : public CLI::Formatter {
 public:
  [[nodiscard]] std::string make_group(std::string group, bool positional,
                                       std::vector<const CLI::Option*> options) const override {
    return group == settings_group ? "" : Formatter::make_group(group, positional, options);
  }
};

// An option with one value, of which the last given counts.
inline CLI::Option* add_value(CLI::App& app, const std::string& name, const char* value,
                              const char* help,
                              const std::function<void(const std::string&)>& store) {
  return app.add_option_function<std::string>(name, store, help)->type_name(value)->take_last();
}

// An option that may be repeated, and takes one argument each time.
inline void add_list(CLI::App& app, const std::string& name, const char* value, const char* help,
                     const std::function<void(const Texts&)>& store) {
  const auto forward = [store](const CLI::results_t& values) {
    store(values);
    return true;
  };
  app.add_option(name, forward, help)->type_name(value)->take_all();
}

inline void add_file(CLI::App& app, const std::string& name, const char* help, std::string& path) {
  add_value(app, name, "FILE", help, [name, &path](const std::string& text) {
    if (text.empty()) throw InputError(name + " needs a file name, but it is empty");
    path = text;
  });
}

inline void add_type(CLI::App& command, std::string& type) {
  add_value(command, "--type", "TYPE",
            "f16, bf16, f32, f64, c64 or c128 (default: as NumPy promotes)",
            [&](const std::string& text) { type = lowered(text); });
}

// --NAME and --no-NAME, each for all operands or, as in --NAME=B, for some.
inline void add_label_flag(CLI::App& command, const std::string& name, const char* part,
                           const Texts& operands, LabelFlag& flag) {
  for (const bool value : {true, false}) {
    const std::string own = (value ? "--" : "--no-") + name;
    const auto store = [=, &flag](const std::string& text) {
      // CLI11 gives "true" for a flag without a value.
      for (const std::string& word : split(text, ',')) {
        const auto known =
            std::ranges::find(operands, lowered(word == "c" || word == "C" ? "c0" : word), lowered);
        if (known == operands.end() && text != "true") {
          throw InputError(fmt::format("{} is '{}', but must stand alone or name operands: {}", own,
                                       text, joined(operands, ", ")));
        }
        if (flag.set(text == "true" ? "" : *known, value)) continue;
        throw InputError(fmt::format(
            "--{0} and --no-{0} contradict each other; name an operand, as in --{0}=A", name));
      }
    };
    const std::string help = fmt::format("A text table's first {} holds {}; {}=A for A alone", part,
                                         value ? "labels" : "values", own);
    command.add_flag(own)->description(help)->take_all()->each(store);
  }
}

inline void add_table_flags(CLI::App& command, const Texts& operands, TableFlags& flags) {
  add_label_flag(command, "header", "row", operands, flags.header);
  add_label_flag(command, "row-names", "column", operands, flags.row_names);
}

inline void add_matrix(CLI::App& command, const char* name, std::string& path) {
  const char* formats = ".npy, .mtx, .csv, .tsv, .txt, .dat, .gz, .npz:NAME, .safetensors:NAME";
  command.add_option(name, path, formats)->type_name("FILE")->required();
}

inline void add_product_options(CLI::App& gemm, GemmOptions& options) {
  add_file(gemm, "--c", "The matrix C0", options.c);
  gemm.add_flag("--trans-a", options.trans_a, "Use the transpose of A");
  gemm.add_flag("--trans-b", options.trans_b, "Use the transpose of B");
  add_value(gemm, "--alpha", "NUMBER",
            "The factor of the product, such as -0.5 or 1+2j (default: 1)",
            [&](const std::string& text) { options.alpha = parse_scalar("--alpha", text); });
  add_value(gemm, "--beta", "NUMBER", "The factor of C0 (default: 1 with --c)",
            [&](const std::string& text) { options.beta = parse_scalar("--beta", text); });
  add_type(gemm, options.type);
  add_table_flags(gemm, {"A", "B", "C0"}, options.tables);
}

// Before the commands are added.
inline void add_common_options(CLI::App& app, SettingValues& flags) {
  // The commands inherit these, and pass the options that they do not know up to `app`.
  app.fallthrough();
  app.require_subcommand(0, 1);
  app.footer(settings_help() + "\nExit status: 0 done, 1 failed, 2 wrong usage or input.");
  app.formatter(std::make_shared<HelpLayout>());
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");

  app.set_version_flag("--version", fmt::format("{} {}", app.get_name(), tessera_version()),
                       "Print the version and exit");
  for (const tessera_setting_info& setting : setting_table()) {
    add_value(app, fmt::format("--{}", setting.name), "VALUE", setting.help,
              [&flags, name = setting.name](const std::string& value) { flags[name] = value; })
        ->group(settings_group);
  }
}

// After the commands are added.
inline void add_json_flags(CLI::App& app, bool& json) {
  const auto add_json = [&](CLI::App& command) {
    command.add_flag_callback("--json", [&] { json = true; }, "Print JSON for programs");
  };
  add_json(app);
  for (CLI::App* command : app.get_subcommands({})) add_json(*command->group("Commands"));
}

// In the reverse order that CLI11 wants. It would take the word after `--name=` for the value.
inline Texts words_of(std::span<char*> arguments) {
  Texts words;
  bool options = true;
  for (const std::string word : arguments) {
    options = options && word != "--";
    if (options && word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.push_back(word.substr(0, word.size() - 1));
      words.emplace_back();
    } else {
      words.push_back(word);
    }
  }
  std::ranges::reverse(words);
  return words;
}

inline std::string command_names(CLI::App& app) {
  Texts names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  return joined(names, ", ");
}

inline std::string usage_error(CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  std::string problem = error.what();
  Texts extras = app.remaining(true);
  std::erase(extras, "--");
  if (!extras.empty()) {
    const std::string& word = extras.front();
    if (word.starts_with('-')) {
      problem = fmt::format("unknown option '{}'", word);
    } else if (chosen.empty()) {
      problem = fmt::format("unknown command '{}'; the commands are {}", word, command_names(app));
    } else {
      problem = fmt::format("unexpected argument '{}'", word);
    }
  }
  return fmt::format("{}; see `{} {}--help`", problem, app.get_name(),
                     chosen.empty() ? "" : chosen.front()->get_name() + " ");
}

// A command to run, or else the help or version to print.
struct Request {
  std::string command;
  std::string text;
};

// Throws InputError.
inline Request parse_command(CLI::App& app, std::span<char*> words) {
  try {
    app.parse(words_of(words));
  } catch (const CLI::CallForHelp&) {
    return {"", app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {"", fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    throw InputError(usage_error(app, error));
  }
  if (app.get_subcommands().empty()) {
    throw InputError(fmt::format("a command is needed, one of {}; see `{} --help`",
                                 command_names(app), app.get_name()));
  }
  return {app.get_subcommands().front()->get_name(), ""};
}

}  // namespace tessera::cli
