// Both ends of --speed-test. The sender keeps its lanes full of filler until the receiver has
// measured them for kLengthOfTest.
#include <ctime>

#include "../lanes/receive_lane.hpp"
#include "../lanes/send_lane.hpp"
#include "role.hpp"

namespace rdcp::engine {
namespace {

constexpr Duration kLengthOfTest = std::chrono::seconds(5);

class SpeedTestRole final : public Role, Arrivals {
 public:
  explicit SpeedTestRole(Context& context) : context_(context) {}

  void receive(const wire::Frame& frame) override {
    if (!work_) throw wire::unexpected(frame);
    wire::decode<wire::Finished>(frame);
    work_->set_filling(false);
    finished_ = true;
  }

  void lanes_planned(const wire::LanePlan& plan) override {
    if (context_.job.sends) work_.emplace(plan).set_filling(true);
  }

  std::unique_ptr<Lane> make_lane(LaneKit kit) override {
    std::unique_ptr<Lane> lane =
        work_ ? make_sending_lane(std::move(kit), *work_)
              : std::make_unique<ReceiveLane>(std::move(kit), static_cast<Arrivals&>(*this));
    lanes_.push_back(lane->shared_counters());
    return lane;
  }

  void advance() override {
    // The time is measured from one arrival to another, or a slow link would seem slower still.
    const Sample now = sample();
    if (now.bytes == latest_.bytes) return;
    latest_ = now;
    if (first_.bytes == 0) first_ = latest_;
    if (work_ || finished_ || latest_.time - first_.time < kLengthOfTest) return;
    finished_ = true;
    context_.channel.send(wire::encode(wire::Finished{}));
  }

  bool finished() const override { return finished_; }
  wire::FileTally tally() override { return {}; }
  void add_counts(wire::Heartbeat& heartbeat) override {
    wire::Measurement result{latest_.bytes - first_.bytes,
                             wire::microseconds_in(latest_.time - first_.time),
                             wire::microseconds_in(latest_.cpu - first_.cpu), latest_.lane_bytes};
    for (std::size_t lane = 0; lane < first_.lane_bytes.size(); ++lane) {
      result.lane_bytes[lane] -= first_.lane_bytes[lane];
    }
    heartbeat.measurement = std::move(result);
  }

 private:
  struct Sample {
    std::uint64_t bytes = 0;
    Time time;
    Duration cpu{};
    std::vector<std::uint64_t> lane_bytes;
  };

  Sample sample() const {
    timespec used{};
    (void)::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    Sample now{0, Clock::now(),
               std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec)};
    for (const auto& lane : lanes_) now.bytes += now.lane_bytes.emplace_back(lane->bytes);
    return now;
  }

  void pack_arrived(transfer::Pack /*pack*/) override {
    context_.fail(protocol_error("it sent files in a speed test"));
  }
  void damaged(wire::ChunkHeader /*header*/) override {
    context_.fail(Error(Status::protocol, "a chunk arrived corrupted")
                      .hint("check the network, and the memory of both hosts"));
  }
  void filled(wire::Number /*file*/, std::uint32_t /*attempt*/) override {}  // a test has no files

  Context& context_;
  std::optional<WorkQueue> work_;  // at the sender, once it has lanes
  std::vector<std::shared_ptr<Lane::Counters>> lanes_;
  Sample first_;  // the first sample with any bytes, so that set-up is left out
  Sample latest_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Role> make_speed_test_role(Context& context, const NeedLanes& need_lanes) {
  if (!context.job.sends) need_lanes(false);
  return std::make_unique<SpeedTestRole>(context);
}

}  // namespace rdcp::engine
