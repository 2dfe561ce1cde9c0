#include "commands/trace_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "formats/characters.hpp"
#include "json_text.hpp"

namespace tessera::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int trace_version = 1;

}  // namespace

// Takes each event as soon as it is parsed, since a whole trace as a tree would be ten times its
// size.
class Traces::Reader {
 public:
  Reader(Traces& traces, const formats::Source& source) : traces_(traces), source_(source) {}

  void read() {
    std::string key;
    const auto take = [&](int depth, Json::parse_event_t event, Json& value) {
      if (depth > 16) source_.fail("it is nested deeper than any trace");
      if (depth == 1 && event == Json::parse_event_t::key) key = value;
      if (depth != 2 || event != Json::parse_event_t::object_end || key != "traceEvents")
        return true;
      ++count_;
      take_event(value);
      return false;
    };
    try {
      const Json rest = Json::parse(source_.bytes, take);
      count_ = 0;
      finish(rest);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      source_.fail(fmt::format("{}: {}",
                               count_ > 0 && error.id / 100 != 1
                                   ? fmt::format("event {} is damaged", count_)
                                   : "it is not a whole trace",
                               message.substr(message.find(']') + 2)));
    }
  }

 private:
  struct Row {
    std::string device;  // empty for a row that another tool has added
    std::string name;
    std::size_t lane = 0;
    std::vector<TracedCommand> commands;
  };
  struct Process {
    std::int64_t merged_pid = 0;
    Json label = Json::object();
    std::map<std::int64_t, Row> rows;
  };

  // Two hosts, or two containers, may use the same pid.
  Process& process_of(std::int64_t pid) {
    const auto [entry, added] = found_.try_emplace(pid);
    if (added) {
      std::set<std::int64_t>& taken = traces_.pids_;
      entry->second.merged_pid = taken.contains(pid) ? *taken.rbegin() + 1 : pid;
      taken.insert(entry->second.merged_pid);
    }
    return entry->second;
  }

  [[nodiscard]] double quantity(const Json& value, const char* key, double most = 0x1p53) const {
    if (!value.is_number() || value < 0 || value > most) {
      source_.fail(fmt::format("{}{} is {}, but must be a number from 0 to {:g}",
                               count_ > 0 ? fmt::format("event {}: ", count_) : "", key,
                               formats::excerpt(value.dump()), most));
    }
    return value;
  }
  [[nodiscard]] std::int64_t whole(const Json& object, const char* key) const {
    return std::llround(quantity(object.at(key), key));
  }

  void take_event(Json& event) {
    Process& process = process_of(whole(event, "pid"));
    const std::string name = event.value("name", "");
    const Json& arguments = event.contains("args") ? event.at("args") : no_arguments_;
    if (event.at("ph") == "M" && name == "process_name") {
      process.label = arguments;
      return;  // It needs the rank, which may come later in the file.
    }
    if (event.at("ph") == "M" && name == "thread_name" && arguments.contains("device")) {
      name_row(process.rows[whole(event, "tid")], arguments);
    } else if (event.at("ph") == "X") {
      const std::int64_t start = whole(event, "ts");
      const char* const key = arguments.contains("flops") ? "flops" : "bytes";
      process.rows[whole(event, "tid")].commands.push_back(
          {start, start + whole(event, "dur"), quantity(arguments.value(key, Json(0)), key, 1e20),
           name == "panel", name == "failed"});
    }
    event["pid"] = process.merged_pid;
    keep(event);
  }

  // Its title is such as "0:0 upload (the device's name)".
  void name_row(Row& row, const Json& arguments) const {
    const std::string lane = arguments.at("lane");
    row.lane = std::ranges::find(lane_names, lane) - lane_names.begin();
    if (row.lane == lane_names.size()) {
      source_.fail(fmt::format("event {}: lane is {}, but must be upload, compute or download",
                               count_, formats::excerpt(lane)));
    }
    row.device = arguments.at("device");
    const std::string title = arguments.at("name");
    const std::size_t open = title.find('(');
    if (open != std::string::npos && title.ends_with(')'))
      row.name = title.substr(open + 1, title.size() - open - 2);
  }

  void keep(const Json& event) {
    if (!traces_.merges_) return;
    traces_.events_ += traces_.events_.empty() ? "\n" : ",\n";
    traces_.events_ += json_text(event);
  }

  void finish(const Json& rest) {
    if (!rest.contains("otherData") || !rest.at("otherData").contains("tessera") ||
        !rest.contains("traceEvents")) {
      source_.fail("it is not a trace of Tessera's; the `trace` setting writes one");
    }
    if (rest.at("version") != trace_version) {
      source_.fail(fmt::format("its version is {}, but this release reads {}",
                               formats::excerpt(rest.at("version").dump()), trace_version));
    }
    if (rest.at("traceEvents") != Json::array())
      source_.fail("traceEvents must be a list of objects");
    const Json& about = rest.at("otherData");
    traces_.dropped_ = std::min(traces_.dropped_ + whole(about, "dropped_events"), INT64_MAX / 2);
    for (auto& [pid, found] : found_) {
      // In a merged file each process has its own.
      Json facts = found.label;
      if (!facts.contains("host")) facts = about;
      if (!facts.contains("pid")) facts["pid"] = pid;
      TracedProcess& process = traces_.processes_.emplace_back();
      process.host = facts.value("host", "");
      process.pid = whole(facts, "pid");
      if (facts.contains("rank") && !facts.at("rank").is_null())
        process.rank = whole(facts, "rank");
      gather_rows(found, process);

      const std::string rank = process.rank ? fmt::format(" rank {}", *process.rank) : "";
      Json label{{"name", fmt::format("Tessera{} on {}", rank, process.host)},
                 {"host", process.host},
                 {"pid", process.pid}};
      if (process.rank) label["rank"] = *process.rank;
      keep({{"ph", "M"}, {"name", "process_name"}, {"pid", found.merged_pid}, {"args", label}});
    }
  }

  static void gather_rows(Process& found, TracedProcess& process) {
    for (auto& [tid, row] : found.rows) {
      if (row.device.empty() || row.commands.empty()) continue;
      auto device = std::ranges::find(process.devices, row.device, &TracedDevice::id);
      if (device == process.devices.end())
        device = process.devices.insert(device, {row.device, row.name});
      std::vector<TracedCommand>& lane = device->lanes[row.lane];
      lane.insert(lane.end(), row.commands.begin(), row.commands.end());
    }
    for (TracedDevice& device : process.devices) {
      for (auto& lane : device.lanes) std::ranges::sort(lane, {}, &TracedCommand::start);
    }
  }

  Traces& traces_;
  const formats::Source& source_;
  const Json no_arguments_ = Json::object();
  std::size_t count_ = 0;  // the event in hand, from 1
  std::map<std::int64_t, Process> found_;
};

void Traces::read(const std::string& path) {
  const formats::MemoryBudget budget = formats::MemoryBudget::of_this_process();
  const formats::Source source = formats::decode_text(formats::open_source(path, budget), budget);
  Reader(*this, source).read();
}

std::string Traces::opening() const {
  const Json about{{"tessera", TESSERA_VERSION}, {"dropped_events", dropped_}};
  return json_before_list({{"version", trace_version}, {"otherData", about}}, "traceEvents");
}

std::string Traces::closing() { return fmt::format("\n{}\n", json_list_end); }

}  // namespace tessera::cli
