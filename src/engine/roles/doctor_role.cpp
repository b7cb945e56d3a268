// Both ends of --doctor. Each reports on its host, and has finished once there are lanes.
#include "../edges/edges.hpp"
#include "rdcp/engine/doctor.hpp"
#include "rdcp/net/inventory.hpp"

namespace rdcp::engine {
namespace {

class DoctorRole final : public Role {
 public:
  using Role::Role;

  void lanes_planned(wire::Edge /*edge*/, const wire::LanePlan& /*plan*/) override {
    finished_ = true;
  }
  bool finished() const override { return finished_; }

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

std::unique_ptr<Role> make_doctor_role(Context& context, Edges& edges) {
  wire::Inventory inventory = examine_host();
  while (!inventory.fits()) {
    inventory.devices.pop_back();
    context.notify(Error(Status::ok, "not listing every device").because("there are too many"));
  }
  context.channel.send(wire::encode(inventory));
  if (!context.job.sends) edges.need_lanes(false);
  return std::make_unique<DoctorRole>(context, edges);
}

}  // namespace rdcp::engine
