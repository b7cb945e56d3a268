#pragma once

#include "../lane_set.hpp"
#include "../lanes/targets.hpp"
#include "../lanes/work_queue.hpp"
#include "rdcp/wire/broadcast.hpp"

namespace rdcp::engine {

// This end's side of one edge of a broadcast: ordinary lanes, which carry only packs, and whose
// messages go through the Coordinator in envelopes. It belongs to the control thread.
class EdgeLanes final : LaneUser, Arrivals {
 public:
  struct Events {
    std::function<void(std::function<void()>)> post;  // as a EdgeContext has it
    std::function<void(const wire::LanePlan&)> planned;
    // These two are called on a lane's thread.
    std::function<void(const transfer::Pack&)> arrived;
    std::function<void(wire::ChunkHeader)> damaged;
  };

  EdgeLanes(Context& context, const wire::Attach& attach, Throttle& throttle, Events events);

  void start() { lanes_.start(*this, false); }
  LaneSet& lanes() { return lanes_; }
  const wire::Attach& attach() const { return attach_; }
  void send(wire::Frame frame) { channel_.send(std::move(frame)); }
  // Once the lanes are planned.
  void add(std::shared_ptr<fs::Reader::Pack> pack) { work_->add(std::move(pack)); }

 private:
  class Envelopes final : public wire::Channel {
   public:
    Envelopes(wire::Channel& outer, wire::Edge edge) : outer_(outer), edge_(edge) {}

    void send(wire::Frame frame) override {
      outer_.send(wire::OnEdge::around(edge_, std::move(frame)));
    }
    void flush() override { outer_.flush(); }
    std::size_t backlog_bytes() const override { return outer_.backlog_bytes(); }
    // The end reads the outer one, and hands each edge its own.
    std::optional<wire::Frame> receive() override { return std::nullopt; }
    bool ended() const override { return outer_.ended(); }
    void watch(PollSet& set) const override { outer_.watch(set); }

   private:
    wire::Channel& outer_;
    wire::Edge edge_;
  };

  void lanes_planned(const wire::LanePlan& plan) override;
  std::unique_ptr<Lane> make_lane(LaneKit kit) override;
  bool finished() const override { return false; }

  void pack_arrived(transfer::Pack pack) override { events_.arrived(pack); }
  void damaged(wire::ChunkHeader header) override { events_.damaged(std::move(header)); }
  void filled(wire::Number /*file*/, std::uint32_t /*attempt*/) override {}  // it has no targets

  const wire::Attach attach_;
  Events events_;
  wire::Job job_;
  Envelopes channel_;
  std::unique_ptr<WorkQueue> work_;
  LaneSet lanes_;
};

}  // namespace rdcp::engine
