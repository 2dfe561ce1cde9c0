#include "engine/resident_matrix.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/host/steps.hpp"
#include "engine/reports.hpp"
#include "ops/tiled.hpp"

namespace tessera {

ResidentMatrix::ResidentMatrix(std::shared_ptr<Engine> engine, Type type, Index rows, Index columns,
                               bool row_major)
    : engine_(std::move(engine)), row_major_(row_major) {
  if (rows < 0 || columns < 0)
    throw Failure(Fault::argument, "a matrix cannot have {} rows and {} columns", rows, columns);
  lease_ = engine_->registry().create(type, row_major ? columns : rows, row_major ? rows : columns);
}

std::shared_ptr<Lease> ResidentMatrix::lease() {
  MatrixRegistry& registry = engine_->registry();
  if (in_forked_child()) {
    const std::lock_guard lock(handles_mutex());
    lease_->move_to(registry);
  }
  return lease_;
}

Matrix ResidentMatrix::map(bool reading, bool writing) {
  MatrixRegistry& registry = engine_->registry();
  const std::shared_ptr<Store> store = lease()->store();
  // A map that drops the elements cannot be given up, so its long wait comes before it.
  std::optional<CallScope::Shield> shield;
  if (!reading) {
    registry.wait_for_users_of(store);
    shield.emplace();
  }
  const auto call = std::make_shared<Call>(Call::mapping(store));
  registry.submit(call, [&](Flow&) {
    if (store->mapped)
      throw Failure(Fault::argument, "the matrix is mapped already; unmap it first");
    // Memory that changes hands must be rid of its readers too.
    call->parts.push_back(writing || store->changes_hands()
                              ? tiled::reclaim(lease_->grid(), reading)
                              : tiled::fetch(lease_->grid(), the_host));
    store->mapped = true;
  });
  try {
    registry.wait(*call);
    if (call->error) throw Failure(*call->error);
  } catch (...) {
    unmap();
    throw;
  }
  if (unread_.exchange(false) && reading) {
    const Specials inputs = look_at(*store);
    CallScope::raise(flags_between(inputs, specials_));
  }
  mapped_to_write_ = writing;
  if (writing) set_pivots({});
  return store->at_home(store->shape());
}

Specials ResidentMatrix::look_at(const Store& store) {
  const Matrix home = store.at_home(store.shape());
  ThreadPool pool(threads_for_pass(home.bytes()));
  // A copy passes a signalling NaN on without a flag.
  return specials_.exchange(specials_in(home, pool) & ~has_signalling_nan);
}

void ResidentMatrix::unmap() {
  Store& store = *lease()->store();
  if (mapped_to_write_.exchange(false)) look_at(store);
  engine_->registry().coordinator().change([&](Flow&) {
    if (!std::exchange(store.mapped, false))
      throw Failure(Fault::argument, "the matrix is not mapped");
  });
}

std::string ResidentMatrix::describe() {
  MatrixRegistry& registry = engine_->registry();
  const Store& store = *lease()->store();
  MatrixReport report{grid().matrix, registry.device_ids(), store.tile_rows(),
                      std::ssize(store.tiles)};
  registry.coordinator().change([&](Flow& flow) {
    report.current = flow.census(store);
    report.placement = turned(store.promised, row_major_);
  });
  return matrix_json(report);
}

Pivots ResidentMatrix::pivots(const char* name) {
  const std::lock_guard lock(pivots_mutex_);
  if (!pivots_.lease) {
    throw Failure(Fault::argument,
                  "{} holds no LU factors; call tessera_matrix_lu, and do not write it afterwards",
                  name);
  }
  pivots_.lease->move_to(engine_->registry());
  return pivots_;
}

void ResidentMatrix::set_pivots(Pivots pivots) {
  const std::lock_guard lock(pivots_mutex_);
  std::swap(pivots_, pivots);
}

std::vector<Pivot> ResidentMatrix::read_pivots() {
  const std::shared_ptr<Lease> lease = pivots("factors").lease;
  Submission submission(engine_);
  submission.add(tiled::fetch(submission.use(lease), the_host));
  submission.submit()->wait();
  const Matrix home = lease->store()->at_home(lease->store()->shape());
  return {home.elements<Pivot>(), home.elements<Pivot>() + home.rows()};
}

Ticket::Ticket(std::shared_ptr<Engine> engine, std::shared_ptr<const Call> call, double flops)
    : engine_(std::move(engine)),
      registry_(engine_->registry()),
      call_(std::move(call)),
      flops_(flops) {}

bool Ticket::is_done() const {
  if (!registry_.is_own()) {
    if (call_->done) return true;
    throw Failure(Fault::device, "the call had not ended when this process was forked");
  }
  bool done = false;
  registry_.coordinator().wait([&](const Flow&) {
    done = call_->done;
    return true;
  });
  return done;
}

Index Ticket::info() const {
  if (!is_done()) registry_.wait(*call_, "computing", flops_);
  return *call_->info;
}

void Ticket::wait() const {
  const Index column = info();
  if (call_->error) throw Failure(*call_->error);
  if (column != 0) throw host::singular_at(column);
}

void Ticket::cancel() const {
  if (!is_done()) registry_.coordinator().change([&](Flow& flow) { flow.cancel(call_.get()); });
}

Submission::Submission(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), registry_(engine_->registry()) {}

Grid Submission::take(const std::shared_ptr<ResidentMatrix>& matrix, const char* name) {
  if (matrix->engine() != engine_)
    throw Failure(Fault::argument, "{} belongs to another engine", name);
  const std::shared_ptr<Lease> lease = matrix->lease();
  use(lease);
  names_.emplace_back(lease->store().get(), name);
  return matrix->grid();
}

Grid Submission::read(const std::shared_ptr<ResidentMatrix>& matrix, const char* name) {
  note(matrix->specials());
  return take(matrix, name);
}

Grid Submission::write(const std::shared_ptr<ResidentMatrix>& matrix, const char* name) {
  written_ = matrix;
  return take(matrix, name);
}

Grid Submission::update(const std::shared_ptr<ResidentMatrix>& matrix, const char* name) {
  note(matrix->specials());
  return write(matrix, name);
}

Grid Submission::use(const std::shared_ptr<Lease>& lease) {
  if (std::ranges::count(leases_, lease) == 0) {
    leases_.push_back(lease);
    call_->stores.push_back(lease->store());
  }
  return lease->grid();
}

Grid Submission::temporary(Type type, Index rows, Index columns, Index tile_rows,
                           Index tile_columns) {
  const auto or_usual = [&](Index edge) { return edge > 0 ? edge : registry_.edge(); };
  const std::shared_ptr<Lease> lease =
      registry_.temporary(type, rows, columns, or_usual(tile_rows), or_usual(tile_columns));
  lease->store()->remembers = true;
  return use(lease);
}

Grid Submission::workspace(Type type, Index rows, Index columns, Index tile_rows,
                           Index tile_columns) {
  return use(registry_.temporary(type, rows, columns, tile_rows, tile_columns));
}

void Submission::keep_trustworthy() {
  if (!verifies()) return;
  for (TileOperation& part : call_->parts) tiled::keep_on_host(part);
}

Index Submission::bytes() const {
  Index total = 0;
  for (const auto& store : call_->stores) total += store->shape().bytes();
  return total;
}

void Submission::count_as(Routine routine, Type type, double flops) {
  flops_ = flops;
  call_->on_end = [&engine = *engine_, routine, type, flops](const Call& call) {
    const Route kept = call.declined ? Route::floating_point : engine.why_kept(type, flops);
    engine.count(routine, type, call.offloaded ? Route::offloaded : kept, flops);
  };
}

std::shared_ptr<Ticket> Submission::submit(const std::function<void(Flow&)>& admit) {
  if (flops_ > 0 && !call_->custom && !CallScope::mode().suits_devices()) {
    call_->declined = true;
    for (TileOperation& part : call_->parts) tiled::keep_on_host(part);
  }
  // A step runs in the widest arithmetic that its matrices have.
  const auto is_double = [](const auto& store) {
    return real_of(store->shape().type) == Type::f64;
  };
  registry_.prepare(std::ranges::any_of(call_->stores, is_double) ? Type::f64 : Type::f32);
  for (const auto& store : call_->stores) {
    if (is_half(store->shape().type)) registry_.prepare(store->shape().type);
  }
  const std::shared_ptr<Lease> result = written_ ? written_->lease() : nullptr;
  const std::vector<Worker> devices =
      result ? registry_.devices(result->store()->shape().type) : std::vector<Worker>();
  auto ticket = std::make_shared<Ticket>(engine_, call_, flops_);
  registry_.submit(call_, [&](Flow& flow) {
    cancellation_.check();
    for (const auto& [store, name] : names_) {
      if (store->mapped) throw Failure(Fault::argument, "{} is mapped; unmap it first", name);
    }
    if (admit) admit(flow);
    if (!result || result->store()->promised != Placement::replicated) return;
    for (const Worker& device : devices) add(tiled::fetch(result->grid(), device.index));
  });
  if (written_) {
    written_->set_pivots({});
    written_->expect_result(specials_);
  }
  return ticket;
}

}  // namespace tessera
