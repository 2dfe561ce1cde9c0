// The `trace` setting: a timeline of the event stream, in the JSON that Perfetto and Chrome read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/event.hpp"
#include "core/rank.hpp"

namespace tessera {

// Thread-safe. In a forked child, one that the parent made records and writes nothing.
class Trace {
 public:
  static constexpr std::size_t default_capacity = std::size_t{1} << 18;

  // The engines of a process that name one file share its trace, also one after the other.
  static std::shared_ptr<Trace> open(const std::string& path);

  // Of more than `capacity` events it keeps the latest.
  explicit Trace(std::string path, std::size_t capacity = default_capacity);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool in_own_process() const;

  // The number by which to record a device's events. One that it knows keeps its number.
  std::size_t add_device(const std::string& id, const std::string& name);
  // The event's command has ended at `time`, by `now()`.
  void record(std::size_t device, const Event& event, double time) noexcept;

  [[nodiscard]] std::string json() const;
  void write() const;

 private:
  struct Span {
    std::int64_t start;  // in microseconds of Unix time
    std::int64_t end;
    double flops;
    Index bytes;
    std::uint32_t device;
    Lane lane;
    Family family;
    std::uint16_t error;  // 0 for none; else its place in `errors_`, from 1
  };
  struct Named {
    std::string id;
    std::string name;
  };

  std::uint16_t note_error(std::string_view error);
  [[nodiscard]] std::string text_of(const Span& span, std::size_t thread) const;
  [[nodiscard]] std::string heading_of(std::size_t lane, std::size_t row) const;

  std::string path_;
  std::size_t capacity_;
  int process_;
  Rank rank_ = Rank::from_environment();
  double epoch_;  // the Unix time at which `now()` was 0

  mutable std::mutex writing_;  // keeps an older document from replacing a newer one
  mutable std::mutex mutex_;
  std::vector<Named> devices_;
  std::deque<Span> spans_;
  std::vector<std::string> errors_;
  std::int64_t dropped_ = 0;
};

}  // namespace tessera
