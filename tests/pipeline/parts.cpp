// The parts of the pipeline and of tuning that need no device.
#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "backends/opencl/staging_chunks.hpp"
#include "core/error.hpp"
#include "telemetry/trace.hpp"
#include "tools/search.hpp"

namespace tessera {
namespace {

std::vector<Index> counts(Index units, Index largest, bool tapered) {
  std::vector<Index> result;
  for (const Range chunk : opencl::staging_chunks(units, largest, tapered)) {
    result.push_back(chunk.count);
  }
  return result;
}

Index occurrences(const std::string& text, const std::string& part) {
  Index count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Kernels of known times, on a clock of their own. One of time 0 is rejected.
struct Field {
  std::vector<double> seconds;
  std::function<double(std::size_t)> disturbance = [](std::size_t) { return 1.0; };
  double time = 0;
  std::shared_ptr<int> held = std::make_shared<int>();
  long most_held = 0;

  Ranking run(std::optional<std::size_t> stored = {}, double deadline = INFINITY) {
    const auto enter = [this](std::size_t index) -> Stopwatch {
      time += 100;
      most_held = std::max(most_held, held.use_count());
      if (seconds[index] == 0) throw Failure(Fault::device, "wrong");
      return [this, index, memory = held] {
        const double taken = seconds[index] * disturbance(index);
        time += taken;
        return taken;
      };
    };
    return rank({seconds.size(), stored, enter, [this] { return time; }, deadline});
  }
};

}  // namespace

TEST_CASE("chunks are short at both ends of a link") {
  CHECK(counts(18, 4, true) == std::vector<Index>{1, 2, 4, 4, 4, 2, 1});
  CHECK(counts(4, 4, true) == std::vector<Index>{1, 2, 1});
  CHECK(counts(1, 4, true) == std::vector<Index>{1});
  CHECK(counts(4, 4, false) == std::vector<Index>{4});
  CHECK(counts(10, 4, false) == std::vector<Index>{4, 3, 3});
}

TEST_CASE("chunks cover a tile once, in order, and each fits a slot") {
  bool sound = true;
  for (Index units = 0; units < 100; ++units) {
    for (Index largest = 1; largest < 20; ++largest) {
      for (const bool tapered : {false, true}) {
        Index next = 0;
        for (const Range chunk : opencl::staging_chunks(units, largest, tapered)) {
          sound = sound && chunk.first == next && chunk.count >= 1 && chunk.count <= largest;
          next = chunk.end();
        }
        sound = sound && next == units;
      }
    }
  }
  CHECK(sound);
}

TEST_CASE("a full trace keeps the latest events and counts the others") {
  Trace trace("unused", 10);
  const std::size_t device = trace.add_device("0:0", "card");
  for (Index index = 0; index < 1000; ++index) {
    trace.record(device, {.lane = lane_upload, .seconds = 0.5, .bytes = index},
                 static_cast<double>(index));
  }
  const std::string text = trace.json();
  CHECK(occurrences(text, R"("ph":"X")") == 10);
  CHECK(occurrences(text, R"("bytes":99)") == 10);
  CHECK(occurrences(text, R"("dropped_events":990)") == 1);
  CHECK(occurrences(text, R"("dur":500000,)") == 10);
}

TEST_CASE("a trace escapes what drivers say, and gives overlapping commands a row each") {
  Trace trace("unused");
  const std::size_t device = trace.add_device("0:0", "a\"b\\c\n\xff");
  CHECK(trace.add_device("0:0", "again") == device);
  trace.record(device, {.seconds = 2}, 10);
  trace.record(device, {.seconds = 2, .failed = true, .error = "\x1b[2J"}, 11);
  trace.record(device, {.seconds = 1}, 11);
  const std::string text = trace.json();
  CHECK(occurrences(text, R"(a\"b\\c\n\ufffd)") == 4);
  CHECK(occurrences(text, "0:0 compute 2 (") == 1);
  CHECK(occurrences(text, R"("error":"\u001b[2J")") == 1);
}

TEST_CASE("the search finds the fastest right candidate, and holds few at a time") {
  Field field{{4, 5, 0, 3, 2, 3, 6, 7}};
  const Ranking ranking = field.run(1);
  CHECK(ranking.winner == 4);
  CHECK(ranking.speedup == 2);
  CHECK(ranking.standings[2].error == "wrong");
  CHECK(field.most_held <= 4);
}

TEST_CASE("a rejected default gives way even to a slow candidate, and none wins if all fail") {
  CHECK(Field{{0, 9, 0}}.run().winner == 1);
  CHECK_FALSE(Field{{0, 0}}.run().winner.has_value());
}

TEST_CASE("a candidate that fails in the final does not win") {
  Field field{{2, 1}};
  int runs = 0;
  field.disturbance = [&](std::size_t index) {
    return index == 1 && ++runs > 5 ? throw Failure(Fault::device, "lost") : 1.0;
  };
  const Ranking ranking = field.run();
  CHECK(ranking.winner == 0);
  CHECK(ranking.standings[1].error == "lost");
}

TEST_CASE("the search ends in time, and a short one keeps what an earlier one found") {
  Field field{std::vector<double>(50, 2)};
  field.seconds[40] = 1;
  const Ranking ranking = field.run({}, 1000);
  CHECK(field.time <= 1000);
  CHECK(ranking.standings[5].tried);
  CHECK(ranking.winner == 0);
  CHECK(field.run(40, 0).winner == 40);
}

TEST_CASE("neither noise nor a passing load makes a slower candidate win") {
  int wrong = 0;
  int found = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    for (const double challenger : {1.1, 0.7}) {
      Field field{{1, challenger, challenger, challenger}};
      // The load lasts while the default is first measured.
      field.disturbance = [&](std::size_t) {
        return (field.time < 150 ? 2 : 1) * std::uniform_real_distribution(1.0, 1.4)(random);
      };
      if (field.run().winner != 0) ++(challenger > 1 ? wrong : found);
    }
  }
  CHECK(wrong == 0);
  CHECK(found == 200);
}

}  // namespace tessera
