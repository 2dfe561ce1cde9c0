// The kinds of chart that the commands draw, each at the foot of a picture.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine_reports.hpp"
#include "plot/svg.hpp"

namespace tessera::cli {

struct Bar {
  std::string label;
  double gflops = 0;
  std::string remark;
  const char* colour = colour::blue;
};

void draw_bars(Svg& svg, const std::vector<Bar>& bars);

struct Curve {
  std::vector<std::optional<double>> gflops;  // for each size
  const char* colour = colour::blue;
  double radius = 3;  // of its dots; larger ones show from under a later curve's
};

struct Facet {
  std::string title;
  std::vector<Curve> curves;
};

// Side by side, on one scale.
void draw_curves(Svg& svg, const std::vector<std::string>& sizes, const std::vector<Facet>& facets);

// Its size is bounded by that of the picture, however many commands there are.
void draw_lanes(Svg& svg, const std::vector<Track>& tracks, double seconds);

}  // namespace tessera::cli
