// doctest's implementation and main function, shared by every C++ test program.
// It refuses a selector that matches no case, and keeps the record that selection.py reads.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Patterns = std::vector<std::string>;

Patterns patterns_of(const std::string& option, const std::vector<std::string>& arguments) {
  Patterns patterns;
  for (const std::string& argument : arguments) {
    if (!argument.starts_with(option)) continue;
    std::istringstream list(argument.substr(option.size()));
    for (std::string pattern; std::getline(list, pattern, ',');) patterns.push_back(pattern);
  }
  return patterns;
}

// No patterns match everything.
bool matches(const Patterns& patterns, const char* name) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name, FNM_CASEFOLD) == 0;
         });
}

bool selects_a_case(const Patterns& suites, const Patterns& cases) {
  return std::ranges::any_of(doctest::detail::getRegisteredTests(), [&](const auto& test) {
    return matches(suites, test.m_test_suite) && matches(cases, test.m_name);
  });
}

bool every_selector_matches(const std::vector<std::string>& arguments) {
  const Patterns suites = patterns_of("--test-suite=", arguments);
  const Patterns cases = patterns_of("--test-case=", arguments);
  Patterns idle;
  for (const std::string& suite : suites)
    if (!selects_a_case({suite}, cases)) idle.push_back(suite);
  for (const std::string& name : cases)
    if (!selects_a_case(suites, {name})) idle.push_back(name);
  for (const std::string& pattern : idle)
    std::fprintf(stderr, "'%s' selects no test case\n", pattern.c_str());
  return idle.empty();
}

// Appends each case that has asserted something to the file that DOCTEST_RECORD names.
class Recorder final : public doctest::IReporter {
 public:
  explicit Recorder(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override { name_ = test.m_name; }
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    const char* record = std::getenv("DOCTEST_RECORD");
    if (record == nullptr || stats.numAssertsCurrentTest == 0) return;
    const int file = open(record, O_WRONLY | O_APPEND | O_CLOEXEC);
    dprintf(file, "%s: %s\n", program_invocation_short_name, name_);
    close(file);
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}

 private:
  const char* name_ = "";
};

}  // namespace

int main(int argc, char** argv) {
  if (!every_selector_matches({argv, argv + argc})) return 2;
  doctest::registerReporter<Recorder>("recorder", 0, false);
  return doctest::Context(argc, argv).run();
}
