// The trial of the drivers in the probe, before this process loads any.
#pragma once

#include "backends/opencl/verdict.hpp"

namespace tessera::opencl {

// How the defect begins of a device that has crashed or hung when it was opened.
inline constexpr std::string_view failed_in_trial = "its driver failed in a trial: ";

// Whether the process's limits are such that a driver's fate depends on how much of them is left.
bool limits_are_tight();

// Tries them again without each one that crashes or hangs. Throws if the probe cannot be started.
Verdict try_drivers(const DriverSearch& search, const VerdictCache& cache);

// The probe's side. It says which step comes next, as {"driver": INDEX}, {"loader": true} or
// {"opening": MODEL}, and at last {"verdict"} or {"refusal"}. Before it compiles, it gives the
// verdict so far as {"draft"}. `read_variables` gives those that anything in the probe has asked
// for.
void undergo_trial(const SortedJson& request, const LineSink& say,
                   const std::function<std::vector<std::string>()>& read_variables);

}  // namespace tessera::opencl
