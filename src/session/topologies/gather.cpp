// A gather is an ordinary copy from each host into DEST/HOST/, a few hosts at a time.
#include <algorithm>

#include "rdcp/session/topology.hpp"

namespace rdcp::session {
namespace {

// This many fill the destination's link and disk, and hide the time that logins take.
constexpr std::size_t kMostAtOnce = 8;

class Gather final : public Topology {
 public:
  using Topology::Topology;

  Layout layout() const override {
    Layout layout{.most_at_once = kMostAtOnce};
    for (const std::string& host : spec_.source.hosts) {
      layout.start_order.push_back(static_cast<GroupId>(layout.groups.size()));
      layout.groups.push_back({spec_.source.on(host), spec_.destination, host});
    }
    return layout;
  }

  void adapt_job(EndId end, wire::Job& job) const override {
    job.copy.gathered_host = spec_.source.hosts.at(end.group);
    job.lanes.bytes_per_second = share_of_rate();
  }

  // A receiver's paths start in its host's directory, and the user's start in DEST.
  void take_reports(EndId end, wire::Reports& reports) override {
    const std::string& host = spec_.source.hosts.at(end.group);
    const auto lengthen = [&](std::string& path) { path = path == "." ? host : host + '/' + path; };
    for (wire::Change& change : reports.changes) {
      lengthen(change.path);
      if (!change.linked_to.empty()) lengthen(change.linked_to);
    }
    for (wire::FileSum& file : reports.sums) lengthen(file.path);
  }

  // Either DEST is unusable, or its host could not be reached from the start.
  bool ends_the_job(EndId end, const Error& error) override {
    return !end.sends && (error.path == spec_.destination.path || !any_joined_);
  }

  void joined(GroupId /*group*/, Time /*now*/) override { any_joined_ = true; }

  void receive(EndId end, wire::Frame&& frame) override {
    auto question = wire::decode<wire::Permission>(frame);
    question.allowed = !end.sends && deletions_++ < spec_.copy.max_delete;
    actions_.send(end, wire::encode(question));
  }

  // The shares only ever grow, so their sum is within the limit whenever a sender hears of its own.
  void retired(GroupId /*group*/) override {
    if (--unretired_ >= kMostAtOnce || spec_.lanes.bytes_per_second == 0) return;
    for (GroupId group = 0; group < spec_.source.hosts.size(); ++group) {
      actions_.send({group, true}, wire::encode(wire::Rate{share_of_rate()}));
    }
  }

 private:
  std::uint64_t share_of_rate() const {
    const std::uint64_t limit = spec_.lanes.bytes_per_second;
    const std::size_t senders = std::clamp<std::size_t>(unretired_, 1, kMostAtOnce);
    return limit == 0 ? 0 : std::max<std::uint64_t>(limit / senders, 1);
  }

  std::size_t unretired_ = spec_.source.hosts.size();
  std::uint64_t deletions_ = 0;  // that have been asked for
  bool any_joined_ = false;
};

}  // namespace

std::unique_ptr<Topology> make_gather(const JobSpec& spec, Topology::Actions& actions) {
  return std::make_unique<Gather>(spec, actions);
}

}  // namespace rdcp::session
