#pragma once

#include <list>

#include "attempt.hpp"

namespace rdcp::net {

// Finds out which rails of one transport work. It first dials those that would use every port, and
// soon after, and again as they fail, the other ways from and to each port that has not answered.
class RailProber : Pinned {
 public:
  // Its connections are numbered from `first_number` on.
  RailProber(const PeerExchange& exchange, const wire::Offer& offer, wire::Transport transport,
             std::uint32_t first_number);

  void advance();
  void watch(PollSet& set) const;
  // No attempt that is still to be made, or under way, could better the result.
  bool settled() const;
  bool idle() const;  // no attempt is under way

  // The cover of those that work.
  Rails rails() const;
  // The cover of all that might.
  Rails candidates() const;
  // Why none works.
  wire::Obstacle why_none() const;
  // Why the ports that `used` leaves idle are so, once for each.
  std::vector<wire::Obstacle> why_not_more(Rails used) const;

  // Ends the search, and closes the connections of other rails than these.
  void keep_only(const Rails& rails);
  void dial(const Path& rail, Duration timeout);
  const std::list<Attempt>& attempts() const { return attempts_; }

 private:
  using Failure = std::pair<const Path*, wire::Obstacle>;

  Rails rails_where(bool (Attempt::*test)() const) const;
  void try_the_others();
  wire::Obstacle between(std::string cause, std::string remedy, const char* code) const;

  const PeerExchange& exchange_;
  const wire::Offer& offer_;
  const wire::Transport transport_;
  const std::vector<Path> candidates_;
  const bool gateways_join_;
  const Duration timeout_;
  const std::size_t most_attempts_;
  std::uint32_t next_number_;
  const Time started_ = Clock::now();
  std::list<Attempt> attempts_;
  std::vector<Failure> failures_;  // of those no longer listed
  bool searching_ = true;
  Rails working_;                                   // as the search ended
  std::optional<std::size_t> failed_before_round_;  // the latest of trying the others
  bool any_answered_ = false;
  bool any_connected_ = false;
};

}  // namespace rdcp::net
