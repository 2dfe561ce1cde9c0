// A process's place in a job: the launchers' variables, its files, and its share of the devices.
#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backends/host/host_device.hpp"
#include "engine/selection.hpp"
#include "sys/file_names.hpp"

using namespace tessera;

namespace {

using Variables = std::map<std::string, std::string>;
using Seat = std::array<int, 4>;

Rank rank_under(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const Rank rank = Rank::from_environment();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return rank;
}

Seat place_under(const Variables& variables) {
  const Rank rank = rank_under(variables);
  return {rank.number, rank.count, rank.local_number, rank.local_count};
}

Variables under_srun(Variables more = {}) {
  more.insert({{"SLURM_PROCID", "9"},
               {"SLURM_STEP_NUM_TASKS", "11"},
               {"SLURM_LOCALID", "1"},
               {"SLURM_NODEID", "2"},
               {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"}});
  return more;
}

Selection hand_of(Rank rank, int cards, std::vector<std::string> devices = {}) {
  std::vector<DeviceInfo> found(1 + cards);
  found[0].kind = DeviceKind::host;
  for (int card = 0; card < cards; ++card) found[1 + card].id = fmt::format("0:{}", card);
  Configuration configuration;
  configuration.devices = std::move(devices);
  configuration.rank = rank;
  return select_devices(found, configuration);
}

}  // namespace

TEST_CASE("each launcher's variables give the rank") {
  const Variables open_mpi{{"OMPI_COMM_WORLD_RANK", "5"},
                           {"OMPI_COMM_WORLD_SIZE", "8"},
                           {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                           {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}};
  CHECK(place_under(open_mpi) == Seat{5, 8, 1, 4});
  CHECK(place_under(under_srun(open_mpi)) == Seat{5, 8, 1, 4});
  CHECK(place_under({{"PMI_RANK", "3"},
                     {"PMI_SIZE", "4"},
                     {"MPI_LOCALRANKID", "0"},
                     {"MPI_LOCALNRANKS", "2"}}) == Seat{3, 4, 0, 2});
  CHECK(place_under(under_srun()) == Seat{9, 11, 1, 3});
  CHECK(place_under(under_srun({{"SLURM_NODEID", "1"}})) == Seat{9, 11, 1, 4});
}

TEST_CASE("a batch script, or variables that make no sense, give a lone process") {
  for (const Variables& change : std::vector<Variables>{{{"SLURM_STEP_NUM_TASKS", ""}},
                                                        {{"SLURM_PROCID", "11"}},
                                                        {{"SLURM_LOCALID", "-1"}},
                                                        {{"SLURM_LOCALID", "1x"}},
                                                        {{"SLURM_NODEID", "3"}},
                                                        {{"SLURM_STEP_TASKS_PER_NODE", "(x"}}}) {
    CHECK(place_under(under_srun(change)) == Seat{0, 1, 0, 1});
  }
}

TEST_CASE("cards that Slurm has bound to a task are all its own") {
  CHECK(!rank_under(under_srun()).owns_gpus);
  CHECK(rank_under(under_srun({{"SLURM_GPUS_PER_TASK", "2"}})).owns_gpus);
  CHECK(rank_under(under_srun({{"SLURM_TRES_BIND", "gres/gpu:per_task:2"}})).owns_gpus);
  CHECK(!rank_under(under_srun({{"SLURM_GPUS_PER_TASK", "2"}, {"SLURM_GPU_BIND", "none"}}))
             .owns_gpus);
  CHECK(rank_under(under_srun({{"CUDA_VISIBLE_DEVICES", "3"}})).gpus_are_masked);
  CHECK(hand_of({1, 2, 1, 2, true}, 2).chosen == std::vector<std::size_t>{0, 1, 2});
  CHECK(hand_of({1, 4, 1, 4, false, true}, 1).sharers[1] == 1);
}

TEST_CASE("every card is used, every rank has one, and each knows how many share it") {
  for (int cards = 1; cards <= 8; ++cards) {
    for (int ranks = 1; ranks <= 9; ++ranks) {
      std::vector<int> users(1 + cards);
      std::vector<int> believed(1 + cards);
      for (int rank = 0; rank < ranks; ++rank) {
        const Selection hand = hand_of({rank, ranks, rank, ranks}, cards);
        CHECK(std::ssize(hand.chosen) - 1 >= std::max(1, cards / ranks));
        for (const std::size_t index : hand.chosen) {
          ++users[index];
          believed[index] = hand.sharers[index];
        }
      }
      CHECK(users[0] == ranks);
      for (int card = 1; card <= cards; ++card) {
        CHECK(users[card] == believed[card]);
        CHECK(users[card] >= std::max(1, ranks / cards));
        CHECK(users[card] <= (ranks + cards - 1) / cards);
      }
    }
  }
}

TEST_CASE("devices that are named are not dealt") {
  const Rank second{1, 2, 1, 2};
  CHECK(hand_of(second, 4, {"gpu"}).chosen == std::vector<std::size_t>{2, 4});
  CHECK(hand_of(second, 4, {"gpu"}).reasons[1] == "it is left to local rank 0");
  CHECK(hand_of(second, 4, {"0:0", "0:2"}).chosen == std::vector<std::size_t>{1, 3});
}

TEST_CASE("ranks write files of their own") {
  const Rank third{2, 4, 0, 2};
  CHECK(own_file_name("/a.b/stats.json", third) == "/a.b/stats.rank2.json");
  CHECK(own_file_name("/a.b/stats", third) == "/a.b/stats.rank2");
  CHECK(own_file_name("/a/%r/%r.json", third) == "/a/2/2.json");
  CHECK(own_file_name("/a/%p.json", third) == fmt::format("/a/{}.rank2.json", getpid()));
  CHECK(own_file_name("/dev/null", third) == "/dev/null");
  CHECK(own_file_name("/dev/stdout", third) == "/dev/stdout");
  CHECK(own_file_name("/a/stats.json", {}) == "/a/stats.json");
  CHECK(own_file_name("", third).empty());
}

TEST_CASE("the host BLAS starves cards unless it leaves them cores") {
  CHECK(!host::starves_gpus(16, 16, 0));
  for (const auto& [most, cores, cards] : {std::array{12, 16, 1}, {4, 16, 8}, {1, 2, 1}}) {
    CHECK(!host::starves_gpus(most, cores, cards));
    CHECK(host::starves_gpus(most + 1, cores, cards));
  }
}
