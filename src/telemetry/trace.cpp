#include "telemetry/trace.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include "core/clock.hpp"
#include "core/json.hpp"
#include "sys/files.hpp"
#include "telemetry/open_files.hpp"

namespace tessera {
namespace {

constexpr int format_version = 1;
constexpr std::size_t most_errors = 256;
constexpr std::size_t longest_error = 1000;

// Commands that overlap in one lane, from several engines or calling threads, get a row each, since
// viewers expect those of a row to nest.
constexpr std::size_t most_rows = 1000;

std::size_t thread_of(std::size_t lane, std::size_t row) { return (lane + 1) * most_rows + row; }

// Drivers' words need not be UTF-8.
std::string line_of(const OrderedJson& value) {
  return value.dump(-1, ' ', true, OrderedJson::error_handler_t::replace);
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::shared_ptr<Trace> Trace::open(const std::string& path) { return OpenFiles<Trace>::find(path); }

Trace::Trace(std::string path, std::size_t capacity)
    : path_(std::move(path)),
      capacity_(capacity),
      process_(getpid()),
      epoch_(unix_time() - now()) {}

bool Trace::in_own_process() const { return process_ == getpid(); }

std::size_t Trace::add_device(const std::string& id, const std::string& name) {
  if (!in_own_process()) return 0;
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(devices_, id, &Named::id);
  if (known != devices_.end()) return static_cast<std::size_t>(known - devices_.begin());
  devices_.push_back({id, name});
  return devices_.size() - 1;
}

std::uint16_t Trace::note_error(std::string_view error) {
  const std::string_view text =
      errors_.size() < most_errors ? error.substr(0, longest_error) : "one of too many to keep";
  auto known = std::ranges::find(errors_, text);
  if (known == errors_.end()) known = errors_.emplace(known, text);
  return static_cast<std::uint16_t>(known - errors_.begin() + 1);
}

void Trace::record(std::size_t device, const Event& event, double time) noexcept {
  if (!in_own_process()) return;
  // Added as integers, since a double of Unix time has no room for the fractions.
  const auto stamp = [&](double seconds) {
    return std::llround(epoch_ * 1e6) + std::llround(seconds * 1e6);
  };
  const std::lock_guard lock(mutex_);
  try {
    spans_.push_back({stamp(time - event.seconds), stamp(time), event.flops, event.bytes,
                      static_cast<std::uint32_t>(device), event.lane, event.family,
                      event.failed ? note_error(event.error) : std::uint16_t{0}});
    if (spans_.size() <= capacity_) return;
    spans_.pop_front();
  } catch (const std::bad_alloc&) {  // The work matters more than its trace.
  }
  ++dropped_;
}

std::string Trace::text_of(const Span& span, std::size_t thread) const {
  const bool kernel = span.lane == lane_compute;
  const std::string_view name = kernel ? name_of(span.family) : lane_names[span.lane];
  OrderedJson event = OrderedJson::object();
  event.get_ref<OrderedJson::object_t&>().reserve(8);
  event["ph"] = "X";
  event["name"] = span.error != 0 ? "failed" : name;
  event["cat"] = lane_names[span.lane];
  event["pid"] = process_;
  event["tid"] = thread;
  event["ts"] = span.start;
  event["dur"] = span.end - span.start;
  OrderedJson& arguments = event["args"];
  if (kernel) {
    arguments["flops"] = std::llround(span.flops);
  } else {
    arguments["bytes"] = span.bytes;
  }
  if (span.error != 0) arguments["error"] = errors_[span.error - 1U];
  return line_of(event);
}

// `lane` counts the lanes of all devices.
std::string Trace::heading_of(std::size_t lane, std::size_t row) const {
  const Named& device = devices_[lane / lane_count];
  const std::string_view kind = lane_names[lane % lane_count];
  const std::string title = fmt::format("{} {}{} ({})", device.id, kind,
                                        row == 0 ? "" : fmt::format(" {}", row + 1), device.name);
  return line_of({{"ph", "M"},
                  {"name", "thread_name"},
                  {"pid", process_},
                  {"tid", thread_of(lane, row)},
                  {"args", {{"name", title}, {"device", device.id}, {"lane", kind}}}});
}

std::string Trace::json() const {
  const std::lock_guard lock(mutex_);
  std::vector<Span> spans(spans_.begin(), spans_.end());
  std::ranges::stable_sort(spans, {}, &Span::start);
  const std::string host = host_name();
  const bool in_job = rank_.count > 1;
  const OrderedJson about{{"tessera", TESSERA_VERSION},
                          {"host", host},
                          {"rank", in_job ? OrderedJson(rank_.number) : OrderedJson()},
                          {"dropped_events", dropped_}};
  const std::string title =
      in_job ? fmt::format("Tessera rank {} on {}", rank_.number, host) : "Tessera on " + host;
  // The events go into the open list one by one, since a tree of all would be ten times the text.
  constexpr std::string_view closing = "]}";
  std::string text = line_of(
      {{"version", format_version}, {"otherData", about}, {"traceEvents", OrderedJson::array()}});
  text.resize(text.size() - closing.size());
  text +=
      '\n' +
      line_of(
          {{"ph", "M"}, {"name", "process_name"}, {"pid", process_}, {"args", {{"name", title}}}});
  const auto add = [&](const std::string& event) { (text += ",\n") += event; };

  std::vector<std::vector<std::int64_t>> row_ends(devices_.size() * lane_count, {0});
  for (std::size_t lane = 0; lane < row_ends.size(); ++lane) add(heading_of(lane, 0));
  for (const Span& span : spans) {
    const std::size_t lane = span.device * lane_count + span.lane;
    std::vector<std::int64_t>& ends = row_ends[lane];
    std::size_t row = 0;
    while (row < ends.size() && row + 1 < most_rows && ends[row] > span.start) ++row;
    if (row == ends.size()) {
      ends.emplace_back();
      add(heading_of(lane, row));
    }
    ends[row] = span.end;
    add(text_of(span, thread_of(lane, row)));
  }
  text += fmt::format("\n{}\n", closing);
  return text;
}

void Trace::write() const {
  if (!in_own_process()) return;
  const std::lock_guard lock(writing_);
  write_whole_file(path_, json(), 0666);
}

}  // namespace tessera
