#include "commands/solve.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <stdexcept>

#include "commands/matrix_command.hpp"
#include "commands/side_output.hpp"
#include "commands/solve_checks.hpp"
#include "commands/solve_factors.hpp"
#include "errors.hpp"
#include "formats/characters.hpp"
#include "terminal/output.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

using formats::Dense;
using formats::Element;
using formats::Order;
using formats::OwnedDense;
using Json = nlohmann::ordered_json;

struct Report {
  double seconds = 0;
  double residual = 0;
  std::optional<Findings> findings;
  std::optional<std::int64_t> refinements;  // of a mixed solve; -1 if it fell back
  std::string stats;
};

std::string in_words(Complex value, bool single = false) {
  const auto part = [&](double number) {
    return single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
  };
  if (value.imag() == 0) return part(value.real());
  return fmt::format("{}{}{}j", part(value.real()), std::signbit(value.imag()) ? "" : "+",
                     part(value.imag()));
}

std::string in_words(Place place) {
  return fmt::format("row {}, column {}", place.row + 1, place.column + 1);
}

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Json json_members(const Report& report, bool complex) {
  Json members{{"residual", json_number(report.residual)},
               {"log_determinant", nullptr},
               {"sign", nullptr},
               {"condition", nullptr},
               {"refinements", report.refinements ? Json(*report.refinements) : Json()}};
  if (const auto& found = report.findings) {
    const Json real = json_number(found->sign.real());
    members["log_determinant"] = json_number(found->log_determinant);
    members["sign"] = complex ? Json::array({real, json_number(found->sign.imag())}) : real;
    members["condition"] = json_number(found->condition);
  }
  return members;
}

std::string text_of(const Report& report) {
  std::string text = fmt::format("residual: {:.2g}\n", report.residual);
  if (const auto& found = report.findings) {
    text += fmt::format("log-determinant: {:.14g}\n", found->log_determinant);
    if (found->sign != 1.0)
      text += fmt::format("sign of the determinant: {}\n", in_words(found->sign, true));
    text += fmt::format("condition number: about {:.2g}\n", found->condition);
  }
  if (report.refinements) {
    text += *report.refinements >= 0 ? fmt::format("refinements: {}\n", *report.refinements)
                                     : "refinements: none, since single precision was not enough\n";
  }
  return text;
}

// One run of either command, from its files to its result.
class SolveCommand {
 public:
  explicit SolveCommand(const SolveOptions& options)
      : reader(options.tables, budget, &progress),
        options_(options),
        requested_(requested_type(options.type)),
        destination_(options.output, budget) {
    check_triangle(options);
  }

  Dense read_square() {
    Dense a = reader.read("A", options_.a);
    if (a.shape.rank != 2 || a.shape.rows != a.shape.columns) {
      throw InputError(
          fmt::format("{} is {}, but must be a square matrix", options_.a, a.shape.in_words()));
    }
    return a;
  }

  void choose_type(Element promoted) {
    const Element wide = promote(requested_.value_or(promoted), Element::f64);
    type_ = requested_.value_or(options_.mixed ? wide : promoted);
    if (options_.mixed && type_ != wide) {
      throw InputError(fmt::format(
          "--mixed refines a solution to double precision, but --type is {}; use --type {}",
          info(type_).name, info(wide).name));
    }
    stored_ = destination_.element_for(type_);
  }

  // Rounded to the type, and held in that of the arithmetic.
  [[nodiscard]] Columns rounded(const Dense& matrix, const std::string& name) const {
    OwnedDense copy = convert(matrix, type_, Order::column_major, budget, name);
    if (!is_16_bit(type_)) return Columns(copy);
    return Columns(
        convert(copy.matrix(), arithmetic_type(type_), Order::column_major, budget, name));
  }

  // Lets go of the file's own copy.
  Columns take_operand(Dense& file, const std::string& name, bool hermitian) {
    reader.release();
    progress.show("checking " + name);
    const Element element = file.element;
    Columns matrix = rounded(std::exchange(file, {}), name);
    const bool one_triangle = hermitian && !options_.triangle.empty();
    const bool from_lower = options_.triangle != "upper";
    if (one_triangle) mirror(matrix, from_lower);
    if (auto place = first_not_finite(matrix)) {
      if (one_triangle && !from_lower) std::swap(place->row, place->column);
      throw InputError(fmt::format("{}: {} is {}, but every element must be finite", name,
                                   in_words(*place), in_words(matrix(place->row, place->column))));
    }
    if (hermitian && !one_triangle) {
      require_hermitian(matrix, element);
      mirror(matrix, true);
    }
    return matrix;
  }

  template <class Work>
  Report compute(const Settings& settings, Work work) {
    Engine engine(settings);
    progress.follow(engine);
    Report report;
    work(engine, report);
    report.stats = engine.stats();
    close_engine(engine);
    progress.show("checking the result");
    return report;
  }

  // As it will be written, which is what the residual must describe.
  [[nodiscard]] Columns final_form(const Columns& result, const std::string& name) const {
    if (const auto place = first_not_finite(result)) {
      throw std::runtime_error(fmt::format(
          "{} overflows {} in {}; {}", name, info(result.type()).name, in_words(*place),
          result.is_single()
              ? fmt::format("use --type {}", info(promote(type_, Element::f64)).name)
              : "the matrix is nearly singular, or far smaller than the right-hand side"));
    }
    return is_16_bit(type_) ? rounded(result.matrix(), name) : result;
  }

  void hand_over(const Columns& result, const std::string& name, const Report& report) {
    Dense matrix = result.matrix();
    if (matrix.element != stored_ || matrix.order != destination_.order()) {
      matrix = convert(matrix, stored_, destination_.order(), budget, name).matrix();
    }
    Outcome outcome{matrix.shape, type_, report.seconds, report.stats,
                    json_members(report, result.is_complex())};
    outcome.more["labels"] = reader.labels();
    deliver(matrix, outcome, destination_, options_.output, options_.json, progress);
    if (!options_.json && destination_.is_stream()) {
      (void)std::fputs(text_of(report).c_str(), stderr);
    } else if (!options_.json) {
      print(text_of(report));
    }
    warn(report, result.rows());
  }

  const formats::MemoryBudget budget = formats::MemoryBudget::of_this_process();
  ProgressLine progress;
  OperandReader reader;

 private:
  static void check_triangle(const SolveOptions& options) {
    if (options.triangle.empty()) return;
    if (options.triangle != "lower" && options.triangle != "upper") {
      throw InputError(fmt::format("--triangle is {}; it must be lower or upper",
                                   formats::excerpt(options.triangle)));
    }
    if (!options.spd) throw InputError("--triangle is for symmetric matrices, so it needs --spd");
  }

  // The triangles may differ by the rounding of whatever computed them.
  void require_hermitian(const Columns& a, Element in_file) const {
    const auto allowance = [](Element type) {
      return (is_16_bit(type) ? 2 : 100) * epsilon_of(type);
    };
    const auto place = first_not_hermitian(a, std::max(allowance(in_file), allowance(type_)));
    if (!place) return;
    const auto [i, j] = *place;
    const std::string other = i == j ? ", which is not real"
                                     : fmt::format(", but {} is {}", in_words(Place{j, i}),
                                                   in_words(a(j, i), a.is_single()));
    throw InputError(fmt::format(
        "{} is not {}: {} is {}{}; use --triangle lower or upper to read only that one{}",
        options_.a, a.is_complex() ? "Hermitian" : "symmetric", in_words(*place),
        in_words(a(i, j), a.is_single()), other, options_.b.empty() ? "" : ", or leave out --spd"));
  }

  void warn(const Report& report, std::int64_t n) const {
    const Element arithmetic = arithmetic_type(type_);
    if (report.findings && report.findings->condition * epsilon_of(arithmetic) >= 1) {
      tell(fmt::format(
          "warning: {} is nearly singular in {}, or badly scaled, so the result may have no "
          "correct digit: its condition number is about {:.2g}, and its smallest pivot "
          "is in column {}",
          options_.a, info(arithmetic).name, report.findings->condition,
          report.findings->weakest_column));
    }
    if (report.residual >
        2 * epsilon_of(type_) + 30 * static_cast<double>(n) * epsilon_of(arithmetic)) {
      tell(fmt::format(
          "warning: the residual {:.2g} is too large for {}: the result has underflowed, or the "
          "elements grew during the factorisation",
          report.residual, info(type_).name));
    }
  }

  const SolveOptions& options_;
  std::optional<Element> requested_;
  formats::Destination destination_;
  Element type_ = Element::f64;
  Element stored_ = Element::f64;
};

}  // namespace

void run_cholesky(const SolveOptions& options, const Settings& settings) {
  SolveOptions symmetric = options;
  symmetric.spd = true;
  SolveCommand command(symmetric);
  Dense file = command.read_square();
  command.choose_type(promote(file.element, file.element));
  const Columns a = command.take_operand(file, options.a, true);

  Factors factors(a, options.a, true, command.budget);
  Report report = command.compute(settings, [&](const Engine& engine, Report& report) {
    report.seconds = seconds_of([&] { factors.factor(engine); });
    report.findings = factors.findings(engine);
  });
  const std::string name = "the Cholesky factor of " + options.a;
  const Columns l = command.final_form(factors.take_cholesky_factor(), name);
  report.residual = cholesky_residual(a, l);
  command.hand_over(l, name, report);
}

void run_solve(const SolveOptions& options, const Settings& settings) {
  SolveCommand command(options);
  Dense a_file = command.read_square();
  Dense b_file = command.reader.read("B", options.b);
  if (b_file.shape.rows != a_file.shape.rows) {
    const bool turned = b_file.shape.rank == 2 && b_file.shape.columns == a_file.shape.rows;
    throw InputError(
        fmt::format("{} is {}, but must have {} rows, like {}{}", options.b,
                    b_file.shape.in_words(), a_file.shape.rows, options.a,
                    turned ? "; each right-hand side is a column, so transpose it" : ""));
  }
  command.choose_type(promote(a_file.element, b_file.element));
  const Columns a = command.take_operand(a_file, options.a, options.spd);
  const Columns b = command.take_operand(b_file, options.b, false);

  const std::string name = "the solution";
  Columns x(convert(b.matrix(), b.type(), Order::column_major, command.budget, name));
  Factors factors(a, options.a, options.spd, command.budget);
  Report report = command.compute(settings, [&](const Engine& engine, Report& report) {
    if (options.mixed) {
      report.seconds = seconds_of([&] { report.refinements = factors.solve_mixed(engine, x); });
      if (*report.refinements >= 0) return;
      // The engine keeps its factors, and this is just the matrix whose condition matters.
      factors.factor(engine);
    } else {
      report.seconds = seconds_of([&] {
        factors.factor(engine);
        factors.solve(engine, x);
      });
    }
    report.findings = factors.findings(engine);
  });
  x = command.final_form(x, name);
  report.residual = solve_residual(a, x, b);
  command.hand_over(x, name, report);
}

}  // namespace tessera::cli
