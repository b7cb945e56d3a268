#include "limit.hpp"

namespace rdcp::cli {
namespace {

using Stage = Limit::Stage;

double real(std::uint64_t count) { return static_cast<double>(count); }

// True if locked memory limited the slots, and they barely covered the round trip, or did not.
bool short_of_slots(const State& state, double microseconds) {
  if (!state.lanes || !state.lanes->plan.cramped) return false;
  const wire::LanePlan& plan = state.lanes->plan;
  const double rate = real(state.bytes_on_wire()) / microseconds;
  return 3 * rate * real(plan.round_trip_microseconds) >= real(plan.bytes_in_flight());
}

// While the sending lanes were idle, the busier of the two file pools was holding them up. If
// neither pool was busy enough, the time was spent on control messages.
Limit why_idle(const wire::Timing& sender, const wire::Timing& receiver, double idle) {
  constexpr std::uint64_t kShortCopyMicroseconds = 1'000'000;
  const auto busy = [](const wire::Timing& end) {
    return real(end.file_data) + real(end.metadata);
  };
  const bool at_source = busy(sender) > busy(receiver);
  const wire::Timing& end = at_source ? sender : receiver;
  if (busy(end) < idle / 2) {
    return {sender.elapsed < kShortCopyMicroseconds ? Stage::start_up : Stage::link, idle};
  }
  const Stage disk = at_source ? Stage::source_disk : Stage::destination_disk;
  return {end.file_data > end.metadata ? disk : Stage::metadata, std::min(idle, busy(end)),
          at_source};
}

Speed::Cost cost_of(const wire::Measurement& end) {
  return {real(end.cpu) / real(end.elapsed),
          real(end.cpu) / 1e6 / (real(end.bytes) / real(1024 * kMiB))};
}

}  // namespace

// An end that waits for the link may only be waiting for the other end, so the link is charged with
// the shorter of the two ends' waits.
std::optional<Limit> find_limit(const State& state) {
  const wire::Timing& sender = state.sender.timing;
  const wire::Timing& receiver = state.receiver.timing;
  if (sender.elapsed == 0 || receiver.elapsed == 0) return std::nullopt;
  const auto longer = [&](std::uint64_t wire::Timing::*stage) {
    return real(std::max(sender.*stage, receiver.*stage));
  };
  const double occupied = real(sender.reading) + real(sender.writing) + real(sender.sealing) +
                          real(sender.compressing) + real(sender.driving_link) +
                          real(sender.awaiting_link) + real(sender.throttled);
  const double elapsed = std::max(real(sender.elapsed), occupied);
  const double on_link = longer(&wire::Timing::driving_link) +
                         real(std::min(sender.awaiting_link, receiver.awaiting_link));
  // The sender may be idle only because all its data is in buffers, waiting for the receiver.
  const double at_receiver = real(receiver.writing) + real(receiver.sealing) +
                             real(receiver.compressing) + real(receiver.throttled);
  const double idle = elapsed - std::max(occupied, at_receiver);

  Limit limit = std::max<Limit>(
      {why_idle(sender, receiver, idle),
       {Stage::source_disk, real(sender.reading)},
       {Stage::destination_disk, longer(&wire::Timing::writing)},
       {Stage::seal, longer(&wire::Timing::sealing)},
       {Stage::compression, longer(&wire::Timing::compressing)},
       {Stage::rate_limit, longer(&wire::Timing::throttled)},
       {on_link > 0 && short_of_slots(state, occupied) ? Stage::locked_memory : Stage::link,
        on_link}},
      [](const Limit& a, const Limit& b) { return a.share < b.share; });
  limit.share = std::min(limit.share / elapsed, 1.0);
  return limit;
}

std::string_view name_of(Stage stage) {
  constexpr std::array kNames{"source_disk",   "seal",       "compression",      "link",
                              "locked_memory", "rate_limit", "destination_disk", "metadata",
                              "start_up"};
  return kNames.at(static_cast<std::size_t>(stage));
}

std::optional<Speed> find_speed(const State& state) {
  const wire::Measurement sent = state.sender.measurement.value_or(wire::Measurement{});
  const wire::Measurement received = state.receiver.measurement.value_or(wire::Measurement{});
  if (std::min({sent.bytes, sent.elapsed, received.bytes, received.elapsed}) == 0)
    return std::nullopt;
  const auto rate_of = [&](std::uint64_t bytes) {
    return real(bytes) / real(received.elapsed) * 1e6;
  };
  Speed speed{rate_of(received.bytes), cost_of(sent), cost_of(received)};
  for (const State::Rail& rail : state.rails()) {
    std::uint64_t bytes = 0;
    for (const std::size_t lane : rail) {
      if (lane < received.lane_bytes.size()) bytes += received.lane_bytes[lane];
    }
    speed.rails.push_back({state.all_lanes[rail.front()], rail.size(), rate_of(bytes)});
  }
  return speed;
}

}  // namespace rdcp::cli
