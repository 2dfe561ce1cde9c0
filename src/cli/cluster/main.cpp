// The `tessera-mpi` command: its arguments, and the start and end of its MPI job.
#include <fmt/core.h>

#include <climits>
#include <cstdlib>

#include "cluster/file_product.hpp"
#include "cluster/grid_bench.hpp"
#include "command_line.hpp"
#include "commands/side_output.hpp"
#include "formats/number.hpp"
#include "process.hpp"
#include "terminal/output.hpp"

namespace tessera::cli::cluster {
namespace {

struct JobArguments {
  SettingValues flags;
  GemmOptions gemm;
  StepOptions steps;
  std::string operations;
  MeasureOptions measure;
  LayoutOptions layout;
  bool json = false;
  std::string in_words = "a call for help";
};

void add_extent(CLI::App& command, const char* name, const char* help, std::int64_t& extent) {
  add_value(command, name, "N", help, [name, &extent](const std::string& text) {
    extent = formats::parse_count(text).value_or(0);
    if (extent >= 1 && extent <= INT_MAX) return;
    throw InputError(
        fmt::format("{} is '{}', but must be a whole number from 1 to {}", name, text, INT_MAX));
  });
}

void add_layout(CLI::App& command, LayoutOptions& layout) {
  add_value(command, "--grid", "PxQ", "The ranks in P rows and Q columns (default: least traffic)",
            [&](const std::string& text) { parse_grid(text, layout); });
  add_extent(command, "--block", "The edge of the blocks that ranks own (default: up to 512)",
             layout.block);
}

void add_file_product(CLI::App& app, JobArguments& arguments) {
  GemmOptions& options = arguments.gemm;
  StepOptions& steps = arguments.steps;
  CLI::App& gemm = *app.add_subcommand("gemm", "C = alpha op(A) op(B) + beta C0 on matrix files");
  add_matrix(gemm, "A", options.a);
  add_matrix(gemm, "B", options.b);
  add_file(gemm, "-o,--output", "The .npy file where C goes", options.output);
  add_product_options(gemm, options);
  add_layout(gemm, arguments.layout);
  add_extent(gemm, "--step", "How much of k is taken at a time (default: 4096 or more)",
             steps.depth);
  add_file(gemm, "--checkpoint", "Save the progress here, and resume from it if it exists",
           steps.checkpoint);
  add_value(gemm, "--checkpoint-every", "SECONDS", "0 for after every step (default: 600)",
            [&](const std::string& text) {
              steps.interval = formats::parse_number(text, formats::Spelling::plain);
              if (steps.interval.value_or(-1) >= 0) return;
              throw InputError(
                  fmt::format("--checkpoint-every is '{}', but must be a number of seconds", text));
            });
  add_value(gemm, "--time-limit", "SECONDS", "Save and stop before a step that would end later",
            [&](const std::string& text) { steps.time_limit = parse_time_limit(text); });
}

void add_grid_bench(CLI::App& app, JobArguments& arguments) {
  MeasureOptions& options = arguments.measure;
  CLI::App& bench = *app.add_subcommand("bench", "Time and check a routine on all ranks");
  bench.add_option("OP", arguments.operations, "A comma list of gemm, cholesky")
      ->type_name("")
      ->required();
  add_list(bench, "--size,--sizes", "SIZES", "N or MxNxK, as a comma list (default: 4096)",
           [&](const Texts& values) { options.shapes = parse_shapes(values); });
  add_list(bench, "--type", "TYPES", "A comma list of f32, f64, c64, c128, or all (default: f32)",
           [&](const Texts& values) {
             options.types = parse_types(values, {Type::f32, Type::f64, Type::c64, Type::c128});
           });
  add_value(bench, "--rounds", "N", "How often each is timed (default: 3)",
            [&](const std::string& text) { options.rounds = parse_rounds(text); });
  add_layout(bench, arguments.layout);
}

// The variable in which a launcher gives the number of ranks, or null.
const char* launcher_variable() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (std::getenv(variable) != nullptr) return variable;
  }
  return nullptr;
}

// Under a launcher that it cannot talk to, MPI makes each process a job of its own.
void require_one_job(const MpiJob& job) {
  const char* const variable = launcher_variable();
  if (job.size() > 1 || variable == nullptr) return;
  const std::int64_t ranks = formats::parse_count(std::getenv(variable)).value_or(1);
  if (ranks <= 1) return;
  throw InputError(
      fmt::format("{} is {}, but MPI sees only one rank; use the mpirun of the MPI that Tessera "
                  "was built with, or srun --mpi=pmix",
                  variable, ranks));
}

// All but the settings, which may differ from rank to rank.
std::string options_in_words(const CLI::App& command) {
  Texts words{command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0) continue;
    if (option->nonpositional()) words.push_back(option->get_name());
    const std::string values = joined(option->results(), ",");
    if (option->get_expected_max() > 0 || values != "true") words.push_back(values);
  }
  return fmt::format("'{}'", joined(words, " "));
}

Request read_arguments(std::span<char*> words, JobArguments& arguments) {
  CLI::App app(
      "Matrix products shared among the ranks of an MPI job. Start it with mpirun or srun.",
      "tessera-mpi");
  add_common_options(app, arguments.flags);
  add_file_product(app, arguments);
  add_grid_bench(app, arguments);
  add_json_flags(app, arguments.json);
  Request request = parse_command(app, words);
  if (!request.command.empty()) {
    arguments.in_words = options_in_words(*app.get_subcommand(request.command));
    with_environment(arguments.flags);
  }
  return request;
}

void run_job(const MpiJob& job, std::span<char*> words) {
  JobArguments arguments;
  Request request;
  job.together([&] {
    request = read_arguments(words, arguments);
    if (!request.command.empty()) require_one_job(job);
  });
  job.require_same(arguments.in_words, "the command line");
  arguments.gemm.json = arguments.measure.json = job.maximum(arguments.json ? 1 : 0) > 0;
  if (request.command == "gemm") {
    arguments.gemm.tables.log = job.is_root() && logs_information(arguments.flags);
    multiply_files(job, arguments.gemm, arguments.layout, arguments.steps, arguments.flags);
  } else if (request.command == "bench") {
    bench_on_grid(job, arguments.operations, arguments.measure, arguments.layout, arguments.flags);
  }
  job.on_root([&] { print(request.text); });
  job.together(require_side_outputs);
}

// Help and wrong usage outside a job need no MPI, which some machines do not let start there.
std::optional<int> answer_without_mpi(std::span<char*> words) {
  if (launcher_variable() != nullptr) return std::nullopt;
  try {
    JobArguments arguments;
    const Request request = read_arguments(words, arguments);
    if (!request.command.empty()) return std::nullopt;
    print(request.text);
    return 0;
  } catch (const std::exception& error) {
    return complain(failure_of(error));
  }
}

}  // namespace
}  // namespace tessera::cli::cluster

int main(int argc, char** argv) {
  using namespace tessera::cli;
  prepare_process();
  const auto words = std::span(argv, static_cast<std::size_t>(argc)).subspan(argc > 0 ? 1 : 0);
  if (const auto status = cluster::answer_without_mpi(words)) return *status;

  // Open MPI then prefers ROMIO. Its own I/O makes a lock or a named semaphore for each open file,
  // which a killed job leaves behind.
  setenv("OMPI_MCA_io_ompio_priority", "1", 0);
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
  const cluster::MpiJob job;
  int status = 0;
  try {
    cluster::run_job(job, words);
  } catch (const cluster::JobFailure& failure) {
    status = failure.status();
    if (job.is_root()) complain({status, failure.what()});
    // A launcher ends the job as soon as one rank exits with an error.
    MPI_Barrier(MPI_COMM_WORLD);
  } catch (const std::exception& error) {
    MPI_Abort(MPI_COMM_WORLD, complain(failure_of(error)));
  }
  MPI_Finalize();
  return status;
}
