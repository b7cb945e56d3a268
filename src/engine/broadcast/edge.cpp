#include "edge.hpp"

#include "../lanes/receive_lane.hpp"
#include "../lanes/send_lane.hpp"

namespace rdcp::engine {
namespace {

// A node has two parents and two children, and may be given a third when another node fails.
constexpr std::uint32_t kEdgesOfAnEnd = 5;

wire::Job job_on_edge(wire::Job job, const wire::Attach& attach) {
  job.sends = attach.sends;
  job.remote_source = attach.remote_parent;
  job.rendezvous = attach.rendezvous;
  job.secret = attach.secret;
  return job;
}

}  // namespace

EdgeLanes::EdgeLanes(Context& context, const wire::Attach& attach, Throttle& throttle,
                     Events events)
    : attach_(attach),
      events_(std::move(events)),
      job_(job_on_edge(context.job, attach)),
      channel_(context.channel, attach.edge),
      lanes_({channel_, job_, context.environment, throttle, kEdgesOfAnEnd, events_.post,
              [this, &context](Error notice) {
                if (!attach_.sends) notice.cause += " (on the way from " + attach_.parent + ')';
                context.notify(std::move(notice));
              }}) {}

void EdgeLanes::lanes_planned(const wire::LanePlan& plan) {
  if (!attach_.sends) return;
  work_ = std::make_unique<WorkQueue>(plan);
  events_.planned(plan);
}

std::unique_ptr<Lane> EdgeLanes::make_lane(LaneKit kit) {
  if (attach_.sends) return make_sending_lane(std::move(kit), *work_);
  return std::make_unique<ReceiveLane>(std::move(kit), static_cast<Arrivals&>(*this));
}

}  // namespace rdcp::engine
