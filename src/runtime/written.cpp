#include "runtime/written.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace tessera {
namespace {

// Depth last: an epilogue cannot be cut along it, and its boxes never make that necessary.
constexpr std::array box_sides{&Box::columns, &Box::rows, &Box::depth};

bool meet(const Box& one, const Box& other) {
  return std::ranges::all_of(box_sides,
                             [&](auto side) { return (one.*side).overlaps(other.*side); });
}

// Cuts `box` in two along a face of a written box, until each piece meets none or lies in one. The
// box is drawn by a hash, which keeps the recursion as shallow as quicksort's.
void subtract(const Box& box, std::span<Box> written, FunctionRef<void(const Box&)> each) {
  const auto others =
      std::ranges::partition(written, [&](const Box& one) { return meet(one, box); });
  written = written.first(written.size() - others.size());
  if (written.empty()) return each(box);
  const Box drawn = written[(written.size() * 0x9e3779b97f4a7c15 >> 32) % written.size()];
  for (const auto side : box_sides) {
    const Range whole = box.*side;
    if ((drawn.*side).covers(whole)) continue;
    const Index cut = (drawn.*side).first > whole.first ? (drawn.*side).first : (drawn.*side).end();
    std::array halves{box, box};
    halves[0].*side = {whole.first, cut - whole.first};
    halves[1].*side = {cut, whole.end() - cut};
    for (const Box& half : halves) subtract(half, written, each);
    return;
  }
}

// Grows `box` by a neighbour that follows it, if the two make a box.
bool joins(Box& box, const Box& next) {
  const auto differs = [&](auto side) { return box.*side != next.*side; };
  if (std::ranges::count_if(box_sides, differs) != 1) return false;
  const auto side = *std::ranges::find_if(box_sides, differs);
  if ((box.*side).end() != (next.*side).first) return false;
  (box.*side).count += (next.*side).count;
  return true;
}

}  // namespace

void Written::expect() {
  if (boxes_.size() + expected_ == boxes_.capacity())
    boxes_.reserve(std::max<std::size_t>(16, 2 * boxes_.capacity()));
  ++expected_;
}

void Written::add(const Box& box) noexcept {
  --expected_;
  if (!box.empty() && (boxes_.empty() || !joins(boxes_.back(), box))) boxes_.push_back(box);
}

void Written::for_rest(const Box& whole, FunctionRef<void(const Box&)> each) {
  subtract(whole, boxes_, each);
}

}  // namespace tessera
