// Both ends of --doctor. Each reports on its host, and has finished once there are lanes.
#include "rdcp/engine/doctor.hpp"
#include "rdcp/net/inventory.hpp"
#include "role.hpp"

namespace rdcp::engine {
namespace {

// A lane that only keeps its link open.
class IdleLane final : public Lane {
 public:
  explicit IdleLane(LaneKit kit) : kit_(std::move(kit)) {}

  bool step() override { return false; }
  void watch(PollSet& /*set*/) override {}

 private:
  LaneKit kit_;
};

class DoctorRole final : public Role {
 public:
  void receive(const wire::Frame& frame) override { throw wire::unexpected(frame); }
  void lanes_planned(const wire::LanePlan& /*plan*/) override { finished_ = true; }
  std::unique_ptr<Lane> make_lane(LaneKit kit) override {
    return std::make_unique<IdleLane>(std::move(kit));
  }
  void advance() override {}
  bool finished() const override { return finished_; }
  wire::FileTally tally() override { return {}; }

 private:
  bool finished_ = false;
};

}  // namespace

wire::Inventory examine_host() {
  wire::Inventory inventory = net::take_inventory();
  try {
    (void)fs::make_uring_queue(kDiskQueueDepth);
  } catch (const Error& error) {
    inventory.uring_failure = error.cause;
  }
  return inventory;
}

std::unique_ptr<Role> make_doctor_role(Context& context, const NeedLanes& need_lanes) {
  wire::Inventory inventory = examine_host();
  while (!inventory.fits()) {
    inventory.devices.pop_back();
    context.notify(Error(Status::ok, "not listing every device").because("there are too many"));
  }
  context.channel.send(wire::encode(inventory));
  if (!context.job.sends) need_lanes(false);
  return std::make_unique<DoctorRole>();
}

}  // namespace rdcp::engine
