// The part of the Farm that keeps the time, and stands in for the Coordinator.
#include "farm.hpp"

#include <algorithm>
#include <stdexcept>

namespace rdcp::sim {

Farm::Farm(Settings settings) : settings_(settings) {
  spec_.copy = {.recursive = true,
                .hard_links = true,
                .deletion = wire::Deletion::during,
                .movers = settings.movers};
  topology_ = session::make_movers(spec_, *this, &tables_);
  for (GroupId group = 0; group < settings.slow_movers; ++group) movers_[group].speed = 0.1;
}

void Farm::require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

void Farm::at(double seconds, std::function<void()> event) {
  events_.emplace(seconds, std::move(event));
}

void Farm::call(const std::function<void()>& step) {
  const Time started = Clock::now();
  in_topology = true;
  step();
  in_topology = false;
  result_.coordinator_seconds += std::chrono::duration<double>(Clock::now() - started).count();
}

void Farm::send(session::EndId end, wire::Frame frame) {
  at(now_ + kLatencySeconds, [this, end, frame = std::move(frame)] {
    if (!movers_[end.group].alive) return;
    take(end, frame);
    if (!movers_[end.group].busy) work(end.group);
  });
}

void Farm::tell(session::EndId end, wire::Frame frame) {
  at(now_ + kLatencySeconds, [this, end, frame = std::move(frame)]() mutable {
    if (!movers_[end.group].alive) return;
    call([&] {
      if (frame.type != wire::Type::reports) return topology_->receive(end, std::move(frame));
      auto reports = wire::decode<wire::Reports>(frame);
      topology_->take_reports(end, reports);
    });
  });
}

// Data moves in slices, so that a file operation never waits long.
void Farm::work(GroupId group) {
  constexpr double kSliceSeconds = 0.01;
  Mover& mover = movers_[group];
  if (!mover.unsent.entries.empty() || !mover.unsent.assignments.empty())
    tell({group}, wire::encode(std::exchange(mover.unsent, {})));
  mover.busy = !mover.operations.empty() || !mover.data.empty();
  if (!mover.busy) return;
  double seconds = 0;
  std::vector<std::function<void()>> done;
  if (!mover.operations.empty()) {
    seconds = mover.operations.front().first / mover.speed;
    done.push_back(std::move(mover.operations.front().second));
    mover.operations.pop_front();
  } else {
    while (!mover.data.empty() && seconds < kSliceSeconds) {
      Data& data = mover.data.front();
      const double bytes = std::min(data.bytes, kSliceSeconds * kBytesPerSecond * mover.speed);
      seconds += bytes / kBytesPerSecond / mover.speed;
      if ((data.bytes -= bytes) > 0) break;
      done.push_back(std::move(data.then));
      mover.data.pop_front();
    }
  }
  at(now_ + seconds, [this, group, done = std::move(done)] {
    if (!movers_[group].alive) return;
    for (const auto& step : done) step();
    work(group);
  });
}

void Farm::kill(GroupId group) {
  movers_[group] = {.alive = false};
  for (auto& [file, split] : splits_) {
    if (std::erase_if(split.writers, [&](const auto& writer) { return writer.second == group; }) >
        0)
      split.has_lost_writer = true;
  }
  call([&] {
    topology_->left(group);
    topology_->retired(group);
  });
}

double Farm::total_work() const {
  const auto entries = static_cast<double>(tree_.files + tree_.directories);
  double bytes = 0;
  for (std::uint64_t file = 0; file < tree_.files; ++file) {
    if (tree_.inode_of(file) == file) bytes += static_cast<double>(tree_.size_of(file));
  }
  return entries * (kSecondsToList + kSecondsToExamine + kSecondsToStore) + bytes / kBytesPerSecond;
}

Farm::Result Farm::run() {
  double speed = 0;
  for (const Mover& mover : movers_) speed += mover.speed;
  double work_to_do = total_work();
  std::mt19937_64 random(settings_.seed);
  std::uniform_real_distribution<double> moment(0, work_to_do / speed);
  for (GroupId death = 0; death < settings_.deaths; ++death) {
    const double time = moment(random);
    const GroupId victim = settings_.movers - 1 - death;
    work_to_do -= time * movers_[victim].speed;
    speed -= movers_[victim].speed;
    at(time, [this, victim] { kill(victim); });
  }
  result_.perfect_seconds = work_to_do / speed;

  for (GroupId group = 0; group < movers_.size(); ++group) {
    topology_->joined(group, {});
    for (const bool sends : {true, false}) tell({group, sends}, wire::encode(wire::View{}));
  }
  // Like the Coordinator, it takes the events that have gathered, and then has the topology
  // advance.
  while (!stopped_) {
    require(!events_.empty(), "all are waiting for each other");
    for (const double until = events_.begin()->first + kLatencySeconds;
         !events_.empty() && events_.begin()->first <= until;) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    call([&] {
      topology_->advance(
          Time(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(now_))));
    });
  }

  session::State state{.nodes = std::vector<session::NodeState>(movers_.size())};
  topology_->add_up(state);
  const wire::FileTally& files = state.receiver.files;
  require(finished_[0], "the top is not finished");
  require(files.copied + files.linked == tree_.files && files.needed == files.copied,
          "a file is not counted once");
  result_.entries = tree_.files + tree_.directories - 1;
  require(settings_.deaths > 0 || names_read_ == result_.entries, "a directory is not read once");
  result_.seconds = now_;
  return result_;
}

}  // namespace rdcp::sim
