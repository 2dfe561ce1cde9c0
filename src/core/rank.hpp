// This process's place in a job of MPI or Slurm, as the launcher's variables give it.
#pragma once

#include <string>

namespace tessera {

struct Rank {
  int number = 0;
  int count = 1;
  int local_number = 0;  // among the ranks on this node
  int local_count = 1;
  // The GPUs that this rank sees are not seen by the others.
  bool owns_gpus = false;
  // Some GPUs are hidden, and perhaps other ones from each rank.
  bool gpus_are_masked = false;

  // That of a lone process where the variables are missing or make no sense.
  static Rank from_environment();
};

}  // namespace tessera
