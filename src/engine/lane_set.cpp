#include "lane_set.hpp"

#include "rdcp/base/host.hpp"
#include "rdcp/net/paths.hpp"

namespace rdcp::engine {

using wire::Transport;

namespace {

constexpr auto kMostNegotiatingBeats = std::chrono::seconds(30) / wire::kHeartbeatPeriod;

// That the Controller came by loopback is no guide for a third host.
std::string reached_at(const Context& context) {
  const std::optional<net::Address> address = net::Address::parse(context.terms.reached_at);
  const bool third_host = context.job.remote_source && context.job.remote_destination;
  return third_host && address && address->is_loopback() ? "" : context.terms.reached_at;
}

}  // namespace

LaneSet::~LaneSet() {
  inbox_.post(std::nullopt);
  if (negotiator_.joinable()) negotiator_.join();
}

void LaneSet::start(Role& role, bool small_job) {
  if (std::exchange(started_, true)) return;
  const wire::Job& job = context_.job;
  small_job_ = small_job;
  if (context_.shortcut) return run_locally(role);
  if (small_job || job.lanes.transport == Transport::tunnel) {
    return run(role, {net::plan_lanes(Transport::tunnel, false, job.lanes, {}, {})});
  }
  negotiator_ = std::thread([this, &role, &job] {
    const auto send = [this](wire::Frame frame) {
      context_.post([this, frame = std::move(frame)] { context_.channel.send(frame); });
    };
    try {
      const auto lanes = std::make_shared<net::Negotiated>(
          net::negotiate({job.sends, job.meeting, job.lanes, context_.terms.site,
                          reached_at(context_), job.secret, send, inbox_}));
      context_.post([this, &role, lanes] { run(role, std::move(*lanes)); });
    } catch (...) {
      context_.fail(current_error());
    }
  });
}

void LaneSet::run(Role& role, net::Negotiated lanes) {
  const wire::LanePlan& plan = lanes.plan;
  if (plan.lanes == 0) throw NoLanes(std::move(lanes.obstacles));
  if (plan.transport == Transport::tunnel) lanes.links.push_back(open_tunnel(plan));
  // Memory that is registered twice is charged twice. The tunnel is too slow to gain by it.
  const bool pin = plan.transport != Transport::tunnel && lockable_bytes() >= 1024 * kMiB;

  role.lanes_planned(plan);
  wire::LanesUp report{plan, {}, std::move(lanes.obstacles)};
  for (net::OpenLink& link : lanes.links) {
    report.links.push_back(link.info);
    std::unique_ptr<fs::DiskQueue> disk = make_disk_queue();
    if (pin) disk->pin(link.sender ? link.sender->pool().memory() : link.receiver->pool().memory());
    add_lane(role, {std::move(link), std::move(disk), plan});
  }
  transport_ = plan.transport;
  report.back_end = back_end_;
  report.small_job = small_job_;
  context_.channel.send(wire::encode(report));
}

// The sending end's lanes do all the work.
void LaneSet::run_locally(Role& role) {
  const wire::Survey here{.cores = usable_cores(), .max_lanes = context_.terms.site.max_lanes};
  const wire::LanePlan plan =
      net::plan_lanes(Transport::local, false, context_.job.lanes, here, here);
  role.lanes_planned(plan);
  transport_ = plan.transport;
  if (!context_.job.sends) return;
  for (std::uint32_t lane = 0; lane < plan.lanes; ++lane) add_lane(role, {.plan = plan});
  context_.channel.send(wire::encode(wire::LanesUp{plan, std::vector<wire::LinkInfo>(plan.lanes)}));
}

void LaneSet::add_lane(Role& role, LaneKit kit) {
  kit.must_map = context_.job.lanes.buffers == wire::Buffers::mapped;
  kit.notify = [this](Error notice) { context_.notify(std::move(notice)); };
  kit.throttle = &context_.throttle;
  kit.shortcut = context_.shortcut.get();
  const auto on_failure = [this](Error error) {
    if (error.remedy.empty() && error.status == Status::network) {
      error.remedy = "check the link between the hosts; " + std::string(kRunAgain);
    }
    context_.fail(std::move(error));
  };
  lanes_.push_back(std::make_unique<LaneThread>(role.make_lane(std::move(kit)), on_failure));
}

net::OpenLink LaneSet::open_tunnel(const wire::LanePlan& plan) {
  tunnel_.emplace(context_.channel, context_.job.sends);
  // There is one tunnel for each secret, so its key needs no fresh randoms.
  net::OpenLink link{.key =
                         crypto::derive(context_.job.secret, as_bytes("tunnel"), "rdcp 1 tunnel")};
  const net::LinkShape shape{plan.slots, plan.chunk_bytes};
  if (context_.job.sends) {
    link.sender = net::make_stream_send_link(tunnel_->take_lane_socket(), shape);
  } else {
    link.receiver = net::make_stream_receive_link(tunnel_->take_lane_socket(), shape);
  }
  return link;
}

std::unique_ptr<fs::DiskQueue> LaneSet::make_disk_queue() {
  const wire::Io asked = context_.job.disk.back_end;
  if (asked != wire::Io::threads && back_end_ == wire::Io::uring) {
    try {
      return fs::make_uring_queue(kDiskQueueDepth);
    } catch (Error& error) {
      if (asked == wire::Io::uring) throw std::move(error).hint("use --io=threads, or --io=auto");
      context_.notify(Error(Status::ok, "using threads for disk I/O").because(error.message()));
    }
  }
  back_end_ = wire::Io::threads;
  return fs::make_thread_queue(kDiskQueueDepth);
}

void LaneSet::receive(wire::Frame frame) {
  constexpr std::size_t kMostNegotiationFrames = 16;
  const bool tunnel =
      frame.type == wire::Type::tunnel_data || frame.type == wire::Type::tunnel_credit;
  if (tunnel ? !tunnel_ : ++negotiation_frames_ > kMostNegotiationFrames) {
    throw wire::unexpected(frame);
  }
  tunnel ? tunnel_->receive(std::move(frame)) : inbox_.post(std::move(frame));
}

void LaneSet::pump() {
  if (tunnel_) tunnel_->pump();
}

void LaneSet::watch(PollSet& set) const {
  if (tunnel_) tunnel_->watch(set);
}

void LaneSet::add_counts(wire::Heartbeat& heartbeat) {
  // A negotiation has deadlines of its own, and a fallback to make when they pass.
  if (!settled() && negotiating_beats_ < kMostNegotiatingBeats) ++negotiating_beats_;
  heartbeat.activity += negotiating_beats_;
  for (const auto& lane : lanes_) {
    heartbeat.activity += lane->counters().steps;
    heartbeat.lane_bytes.push_back(lane->counters().bytes);
    heartbeat.bytes_in_holes += lane->counters().hole_bytes;
    heartbeat.bytes_mapped += lane->counters().mapped_bytes;
  }
}

}  // namespace rdcp::engine
