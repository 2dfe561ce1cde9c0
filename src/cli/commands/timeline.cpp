#include "commands/timeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <span>
#include <tuple>

#include "commands/trace_file.hpp"
#include "errors.hpp"
#include "plot/charts.hpp"
#include "terminal/output.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

using Commands = std::vector<TracedCommand>;

// A longer pause between commands is the program's own work, and no part of a call.
constexpr std::int64_t longest_hand_over = 200;  // microseconds
// A trace does not tell what a command takes to start. Drivers commonly take this long.
constexpr double usual_latency = 20e-6;

double in_seconds(std::int64_t microseconds) { return static_cast<double>(microseconds) * 1e-6; }

// The time with any of the commands running, and with the pauses of at most `bridged`.
double covered_seconds(Commands commands, std::int64_t bridged = 0) {
  std::ranges::sort(commands, {}, &TracedCommand::start);
  std::int64_t covered = 0;
  std::int64_t reached = commands.empty() ? 0 : commands.front().start;
  for (const TracedCommand& command : commands) {
    if (command.start - reached > bridged) reached = command.start;
    covered += std::max(reached, command.end) - reached;
    reached = std::max(reached, command.end);
  }
  return in_seconds(covered);
}

Commands commands_of(std::span<const TracedDevice> devices) {
  Commands all;
  for (const TracedDevice& device : devices) {
    for (const Commands& lane : device.lanes) all.insert(all.end(), lane.begin(), lane.end());
  }
  return all;
}

DeviceWork work_of(const TracedDevice& device) {
  const auto& [uploads, kernels, downloads] = device.lanes;
  DeviceWork work;
  const auto total = [&](const Commands& lane) {
    double sum = 0;
    for (const TracedCommand& command : lane) {
      sum += command.amount;
      work.failures += command.failed ? 1 : 0;
      if (command.panel) ++work.kernels["panel"];
    }
    return sum;
  };
  work.id = device.id;
  work.tasks = std::ranges::count_if(kernels, [](const auto& one) { return one.amount > 0; });
  work.flops = total(kernels);
  work.bytes_in = static_cast<std::int64_t>(std::min(total(uploads), 1e18));
  work.bytes_out = static_cast<std::int64_t>(std::min(total(downloads), 1e18));
  work.upload_seconds = covered_seconds(uploads);
  work.kernel_seconds = covered_seconds(kernels);
  work.download_seconds = covered_seconds(downloads);
  work.busy_seconds = covered_seconds(commands_of({&device, 1}));
  if (device.id != "host") work.launch_latency = work.transfer_latency = usual_latency;
  return work;
}

std::string label_of(const TracedProcess& process, const TracedDevice& device, bool alone) {
  if (alone) return device.id;
  return process.rank ? fmt::format("rank {}, {}", *process.rank, device.id)
                      : fmt::format("pid {}, {}", process.pid, device.id);
}

TimelineReport report_on(const Traces& traces) {
  std::vector<const TracedProcess*> processes;
  TimelineReport report;
  std::int64_t first = INT64_MAX;
  for (const TracedProcess& process : traces.processes()) {
    processes.push_back(&process);
    const Commands all = commands_of(process.devices);
    for (const TracedCommand& command : all) first = std::min(first, command.start);
    report.active_seconds =
        std::max(report.active_seconds, covered_seconds(all, longest_hand_over));
  }
  std::ranges::stable_sort(processes, {}, [](const auto* one) { return one->rank; });
  report.processes = processes.size();
  report.dropped_events = traces.dropped_events();

  const bool alone = processes.size() == 1;
  std::vector<DeviceWork> work;
  for (const TracedProcess* process : processes) {
    for (const TracedDevice& device : process->devices) {
      Track track{label_of(*process, device, alone), device.name, {}, alone ? "" : process->host};
      for (std::size_t lane = 0; lane < lane_names.size(); ++lane) {
        for (const TracedCommand& command : device.lanes[lane]) {
          track.lanes[lane].push_back({in_seconds(command.start - first),
                                       in_seconds(command.end - first),
                                       in_seconds(command.end - command.start), command.failed});
          report.seconds = std::max(report.seconds, track.lanes[lane].back().end);
        }
      }
      report.devices.push_back({process->host, process->rank, process->pid,
                                work.emplace_back(work_of(device)), std::move(track)});
    }
  }
  report.bottleneck = bottleneck_of(work, report.active_seconds, false);
  return report;
}

std::string summary_of(const TimelineReport& report) {
  if (report.devices.empty()) return "No command was traced.";
  std::string text =
      fmt::format("{} process{}, {} from the first command to the last, of which {} in calls.",
                  report.processes, report.processes == 1 ? "" : "es",
                  format_seconds(report.seconds), format_seconds(report.active_seconds));
  if (report.dropped_events > 0)
    text += fmt::format(" The {} earliest commands were not kept.", report.dropped_events);
  return text;
}

Rulings rulings_on(const TimelineReport& report) {
  if (report.devices.empty()) return {};
  Rulings rulings{{"The calls", report.bottleneck}};
  if (report.active_seconds < report.seconds / 2) {
    rulings.push_back({"The program",
                       {"",
                        fmt::format("{:.0f}% of its time lies between calls",
                                    100 * (1 - report.active_seconds / report.seconds)),
                        "Look at what the program does between its calls first."}});
  }
  return rulings;
}

std::string timeline_text(const TimelineReport& report) {
  std::string text = wrapped("", summary_of(report));
  if (report.devices.empty()) return text;
  constexpr auto layout = "  {:<20}{:>8}{:>10}{:>10}{:>10}{:>10}{:>10}{:>9}{:>7}\n";
  std::string table = '\n' + fmt::format(layout, "device", "kernels", "upload", "compute",
                                         "download", "in", "out", "GFLOP", "failed");
  for (const TimelineDevice& device : report.devices) {
    const DeviceWork& work = device.work;
    text +=
        wrapped("  ", fmt::format("{}: {}", joined({device.track.label, device.track.host}, " on "),
                                  device.track.name));
    table += fmt::format(layout, shortened(printable(device.track.label), 20), work.tasks,
                         format_seconds(work.upload_seconds), format_seconds(work.kernel_seconds),
                         format_seconds(work.download_seconds),
                         format_bytes(static_cast<double>(work.bytes_in)),
                         format_bytes(static_cast<double>(work.bytes_out)),
                         format_number(work.flops * 1e-9), work.failures);
  }
  return text + table + verdict_text(rulings_on(report));
}

Svg timeline_plot(const TimelineReport& report) {
  Svg svg("Where the time went", summary_of(report));
  draw_lanes(svg, each_of(report.devices, &TimelineDevice::track), report.seconds);
  svg.verdict(verdict_lines(rulings_on(report)));
  return svg;
}

// A pattern such as trace*.json easily takes in an earlier result, which would then count twice.
void require_distinct(const TimelineOptions& options) {
  std::vector<std::filesystem::path> seen;
  std::vector<std::string> paths = options.traces;
  paths.insert(paths.end(), {options.output, options.plot});
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    std::error_code error;
    std::filesystem::path file = std::filesystem::weakly_canonical(path, error);
    if (error) file = path;
    if (std::ranges::count(seen, file) > 0)
      throw InputError(fmt::format("{} is named twice; each trace and output needs its own", path));
    if (std::filesystem::is_directory(file, error))
      throw InputError(fmt::format("{} is a directory; name the files in it", path));
    seen.push_back(file);
  }
}

}  // namespace

void run_timeline(const TimelineOptions& options, bool json) {
  require_distinct(options);
  const PlotFile plot(options.plot);
  std::optional<formats::OutputFile> output;
  if (!options.output.empty()) output.emplace(options.output);
  Traces traces(output.has_value());
  for (const std::string& path : options.traces) traces.read(path);
  const TimelineReport report = report_on(traces);
  if (output) {
    output->write([&](const auto& drain) {
      drain(traces.opening());
      drain(traces.events());
      drain(Traces::closing());
    });
  }
  if (plot) plot.write(timeline_plot(report));
  const std::string text = json ? timeline_json(report) : timeline_text(report);
  if (output && output->is_stream()) {
    (void)std::fputs(text.c_str(), stderr);
  } else {
    print(text);
  }
}

}  // namespace tessera::cli
