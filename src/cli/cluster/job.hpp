// The ranks of an MPI job, and how they agree on what failed.
#pragma once

#include <mpi.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace tessera::cli::cluster {

// Thrown by every rank at once, with the same text. Any other exception that reaches `main` has
// left the other ranks waiting, and aborts the job.
class JobFailure : public std::runtime_error {
 public:
  JobFailure(int status, const std::string& what) : runtime_error(what), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

// All of MPI_COMM_WORLD. Every member but the first three is collective.
class MpiJob {
 public:
  MpiJob();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_root() const { return rank_ == 0; }

  // If `work` throws on any rank, all throw the JobFailure of the first such rank. It must not
  // throw between two exchanges with other ranks.
  void together(const std::function<void()>& work) const;
  void on_root(const std::function<void()>& work) const;

  // Blames the input unless all ranks pass the same text.
  void require_same(const std::string& text, const std::string& what) const;

  [[nodiscard]] int ranks_on_this_node() const;

  // Whether the ranks of each node, and of each control group, ask for no more than it has.
  [[nodiscard]] bool has_memory(double bytes) const;
  // Blames the input if they do.
  void require_memory(double bytes, const std::string& what) const;

  [[nodiscard]] std::string broadcast(std::string text, int from = 0) const;
  // By rank on the root, and empty elsewhere.
  [[nodiscard]] std::vector<std::string> gather(const std::string& text) const;
  [[nodiscard]] double maximum(double value) const;

 private:
  // In words, and empty if there is none here.
  [[nodiscard]] std::string lack_of_memory(double bytes) const;

  int rank_ = 0;
  int size_ = 1;
};

std::string node_name();

}  // namespace tessera::cli::cluster
