#include "cluster/transfer.hpp"

#include <cstring>
#include <exception>
#include <vector>

namespace tessera::cli::cluster {
namespace {

using formats::Dense;
using formats::Order;

// The elements that a rank reads or writes in one round.
constexpr std::int64_t round_elements = std::int64_t{1} << 18;

template <std::size_t size>
void transpose_elements(const char* from, std::int64_t from_pitch, char* to, std::int64_t to_pitch,
                        std::int64_t lines, std::int64_t length) {
  constexpr std::int64_t band = 16;  // of lines, which stay in the cache
  for (std::int64_t top = 0; top < lines; top += band) {
    for (std::int64_t i = 0; i < length; ++i) {
      for (std::int64_t line = top; line < std::min(top + band, lines); ++line) {
        std::memcpy(to + (i * to_pitch + line) * size, from + (line * from_pitch + i) * size, size);
      }
    }
  }
}

// Copies `lines` of `length` elements each. The pitches are in elements.
void copy_lines(std::int64_t size, bool transpose, const char* from, std::int64_t from_pitch,
                char* to, std::int64_t to_pitch, std::int64_t lines, std::int64_t length) {
  if (transpose) {
    const auto copy = size == 4   ? transpose_elements<4>
                      : size == 8 ? transpose_elements<8>
                                  : transpose_elements<16>;
    return copy(from, from_pitch, to, to_pitch, lines, length);
  }
  for (std::int64_t line = 0; line < lines && length > 0; ++line) {
    std::memcpy(to + line * to_pitch * size, from + line * from_pitch * size, length * size);
  }
}

// A line is a row or a column, whichever the file keeps together. The ranks that own parts of the
// same lines are peers. In each round every peer moves a band of those lines to or from the file.
class Transfer {
 public:
  Transfer(const MpiJob& job, const SharedFile& file, const Storage& storage, const Share& share,
           const Conversion& conversion)
      : job_(job),
        file_(file),
        storage_(storage),
        conversion_(conversion),
        type_(share.element()),
        size_(static_cast<std::int64_t>(info(type_).size)),
        stored_size_(static_cast<std::int64_t>(info(storage.matrix.element).size)),
        // A single column is in both orders, and is best taken as one line.
        by_rows_(storage.matrix.order == Order::row_major && storage.matrix.shape.columns > 1),
        rows_are_lines_(by_rows_ != storage.transposed),
        across_(rows_are_lines_ ? share.distribution().rows : share.distribution().columns),
        along_(rows_are_lines_ ? share.distribution().columns : share.distribution().rows),
        lines_(rows_are_lines_ ? share.local_rows() : share.local_columns()),
        length_(rows_are_lines_ ? share.columns() : share.rows()),
        height_(share.local_rows()) {
    MPI_Comm_split(MPI_COMM_WORLD, across_.mine, along_.mine, &peers_);
    MPI_Type_contiguous(static_cast<int>(size_), MPI_BYTE, &element_);
    MPI_Type_commit(&element_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    MPI_Type_free(&element_);
    MPI_Comm_free(&peers_);
  }

  void read(std::int64_t row, std::int64_t column, char* share) {
    line_origin_ = rows_are_lines_ ? row : column;
    origin_ = rows_are_lines_ ? column : row;
    for_each_round([&] {
      for_each_run([&](std::int64_t first, std::int64_t count) {
        raw_.resize(count * width_ * stored_size_);
        for_each_request(first, count, [&](auto offset, auto at, auto bytes) {
          file_.read(offset, raw_.data() + at, bytes);
        });
        const Dense piece =
            converted(storage_.matrix.element, storage_.matrix.swapped, first, count);
        for_each_stretch(first, count, [&](auto at, auto in_band, auto bytes) {
          std::memcpy(band_.bytes.data() + in_band, piece.data.get() + at, bytes);
        });
      });
      trade(band_, owned_);
      copy_lines(size_, rows_are_lines_, owned_.bytes.data(), owned_width(), share + corner(),
                 height_, round_lines_, owned_width());
    });
  }

  void write(const char* share) {
    for_each_round([&] {
      copy_lines(size_, rows_are_lines_, share + corner(), height_, owned_.bytes.data(),
                 owned_width(), rows_are_lines_ ? owned_width() : round_lines_,
                 rows_are_lines_ ? round_lines_ : owned_width());
      trade(owned_, band_);
      for_each_run([&](std::int64_t first, std::int64_t count) {
        raw_.resize(count * width_ * size_);
        for_each_stretch(first, count, [&](auto at, auto in_band, auto bytes) {
          std::memcpy(raw_.data() + at, band_.bytes.data() + in_band, bytes);
        });
        const Dense piece = converted(type_, false, first, count);
        for_each_request(first, count, [&](auto offset, auto at, auto bytes) {
          file_.write(offset, piece.data.get() + at, bytes);
        });
      });
    });
  }

 private:
  // A part for each peer, line by line. The counts are in elements.
  struct Parts {
    std::vector<int> counts;
    std::vector<int> starts;
    std::vector<char> bytes;

    template <class Count>
    void lay_out(int peers, std::int64_t size, Count count_of) {
      counts.resize(peers);
      starts.assign(peers + 1, 0);
      for (int peer = 0; peer < peers; ++peer) {
        counts[peer] = static_cast<int>(count_of(peer));
        starts[peer + 1] = starts[peer] + counts[peer];
      }
      bytes.resize(starts.back() * size);
    }
  };

  [[nodiscard]] std::int64_t width_of(int peer) const {
    return along_.count(start_ + width_, peer) - along_.count(start_, peer);
  }
  [[nodiscard]] std::int64_t owned_width() const { return width_of(along_.mine); }
  [[nodiscard]] std::int64_t lines_of(int peer) const {
    return std::clamp<std::int64_t>(round_lines_ - peer * band_lines_, 0, band_lines_);
  }
  [[nodiscard]] std::int64_t band_start() const { return first_line_ + along_.mine * band_lines_; }

  // Where the round's elements start in the share, in bytes.
  [[nodiscard]] std::int64_t corner() const {
    if (owned_width() == 0) return 0;
    const std::int64_t place = along_.count(start_);
    return size_ *
           (rows_are_lines_ ? first_line_ + place * height_ : place + first_line_ * height_);
  }

  template <class Round>
  void for_each_round(Round round) {
    const int peers = along_.owners;
    for (start_ = 0; start_ < length_ && lines_ > 0; start_ += round_elements) {
      width_ = std::min(round_elements, length_ - start_);
      const std::int64_t widest = width_of(along_.owner_of(start_));
      band_lines_ = std::clamp<std::int64_t>(round_elements / std::max(width_, peers * widest), 1,
                                             (lines_ + peers - 1) / peers);
      for (first_line_ = 0; first_line_ < lines_; first_line_ += round_lines_) {
        round_lines_ = std::min(peers * band_lines_, lines_ - first_line_);
        band_.lay_out(peers, size_,
                      [&](int peer) { return lines_of(along_.mine) * width_of(peer); });
        owned_.lay_out(peers, size_, [&](int peer) { return lines_of(peer) * owned_width(); });
        round();
      }
    }
    job_.together([&] {
      if (failure_) std::rethrow_exception(failure_);
    });
  }

  // Visits the runs of this rank's band whose lines are neighbours in the file. After a failure it
  // visits none, but the rank goes on trading, so that its peers do not wait for it.
  template <class Visit>
  void for_each_run(Visit visit) {
    const std::int64_t end = band_start() + lines_of(along_.mine);
    try {
      for (std::int64_t first = band_start(); first < end && !failure_;) {
        const std::int64_t count = std::min(end - first, across_.block - first % across_.block);
        visit(first, count);
        first += count;
      }
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }

  // Calls visit(offset in the file, offset in the run, bytes).
  template <class Visit>
  void for_each_request(std::int64_t first, std::int64_t count, Visit visit) const {
    const formats::Shape& shape = storage_.matrix.shape;
    const std::int64_t pitch = by_rows_ ? shape.columns : shape.rows;
    const std::int64_t index = (line_origin_ + across_.global(first)) * pitch + origin_ + start_;
    const std::int64_t together = width_ == pitch ? count : 1;
    for (std::int64_t line = 0; line < count; line += together) {
      visit(storage_.offset + (index + line * pitch) * stored_size_, line * width_ * stored_size_,
            together * width_ * stored_size_);
    }
  }

  // Calls visit(offset in the run, offset in the band, bytes) for what one peer owns in one piece.
  template <class Visit>
  void for_each_stretch(std::int64_t first, std::int64_t count, Visit visit) const {
    for (std::int64_t at = start_; at < start_ + width_;) {
      const int peer = along_.owner_of(at);
      const std::int64_t length = std::min(start_ + width_ - at, along_.block - at % along_.block);
      const std::int64_t pitch = width_of(peer);
      const std::int64_t in_band = band_.starts[peer] + (first - band_start()) * pitch +
                                   along_.count(at, peer) - along_.count(start_, peer);
      for (std::int64_t line = 0; line < count; ++line) {
        visit((line * width_ + at - start_) * size_, (in_band + line * pitch) * size_,
              length * size_);
      }
      at += length;
    }
  }

  [[nodiscard]] Dense converted(formats::Element element, bool swapped, std::int64_t first,
                                std::int64_t count) const {
    formats::Block place{line_origin_ + across_.global(first), origin_ + start_, count, width_};
    if (!by_rows_) place = place.transposed();
    const Dense piece{element,
                      {place.rows, place.columns},
                      by_rows_ ? Order::row_major : Order::column_major,
                      {std::shared_ptr<void>(), raw_.data()},
                      swapped};
    return conversion_ ? conversion_(piece, place) : piece;
  }

  void trade(const Parts& from, Parts& to) const {
    MPI_Alltoallv(from.bytes.data(), from.counts.data(), from.starts.data(), element_,
                  to.bytes.data(), to.counts.data(), to.starts.data(), element_, peers_);
  }

  const MpiJob& job_;
  const SharedFile& file_;
  const Storage& storage_;
  const Conversion& conversion_;
  formats::Element type_;
  std::int64_t size_;
  std::int64_t stored_size_;
  bool by_rows_;         // of the stored matrix
  bool rows_are_lines_;  // of the share
  Axis across_;          // deals the lines
  Axis along_;           // deals the elements of a line to the peers
  std::int64_t lines_;   // that this rank has parts of
  std::int64_t length_;
  std::int64_t height_;           // of the share
  std::int64_t line_origin_ = 0;  // where the share's matrix starts in the stored one
  std::int64_t origin_ = 0;
  MPI_Comm peers_ = MPI_COMM_NULL;
  MPI_Datatype element_ = MPI_DATATYPE_NULL;

  // The round has `width_` elements from `start_` on, of `round_lines_` local lines.
  std::int64_t start_ = 0;
  std::int64_t width_ = 0;
  std::int64_t first_line_ = 0;
  std::int64_t round_lines_ = 0;
  std::int64_t band_lines_ = 0;
  std::vector<char> raw_;  // a run, in the file's order
  Parts band_;             // this rank's band, by the owner of its elements
  Parts owned_;            // this rank's elements, by the peer whose band they are in
  std::exception_ptr failure_;
};

}  // namespace

void read_share(const MpiJob& job, const SharedFile& file, const Storage& storage, std::int64_t row,
                std::int64_t column, const Conversion& conversion, Share& share) {
  Transfer(job, file, storage, share, conversion).read(row, column, share.data());
}

void write_share(const MpiJob& job, const SharedFile& file, const Storage& storage,
                 const Conversion& conversion, const Share& share) {
  Transfer(job, file, storage, share, conversion).write(share.data());
}

}  // namespace tessera::cli::cluster
