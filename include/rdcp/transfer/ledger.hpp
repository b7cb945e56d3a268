#pragma once

#include <map>

#include "rdcp/transfer/directories.hpp"
#include "rdcp/transfer/movers/assignments.hpp"

namespace rdcp::transfer {

// The part of the Receiver that acknowledges pages, and lets their sources be removed.
//
//   open ─every entry is over─► settled
//          └─if sources go─► secured ─Release─► Released ─► unpinned ─► settled
//
// Where updates are delayed a page is settled at once, to keep the window moving, and its sources
// are released at the end.
class Ledger : NonCopyable {
 public:
  // `assignments` is null unless this is a mover.
  Ledger(DestinationActions& actions, Directories& directories, Assignments* assignments,
         bool releases_late)
      : actions_(actions),
        directories_(directories),
        assignments_(assignments),
        releases_late_(releases_late) {}

  // Throws if the Sender overruns its window.
  void open(wire::Number first, wire::Number directory, const std::vector<wire::Entry>& entries);
  wire::Number directory_of(wire::Number entry) { return page_of(entry)->second.directory; }
  // Lets the entry's source be removed. `suspect` means that it may be the same file as its copy.
  void allow_removal(const Incoming& item, bool suspect);
  void end(wire::Number entry);
  void release_late(bool allowed);

  void secured(const Secured& page);
  void hear(const wire::Released& message);
  void unpinned(wire::Number page);
  void flush();

  std::size_t unsettled() const { return unsettled_; }

 private:
  struct Page {
    wire::Number directory = wire::kTop;
    std::size_t weight = 0;  // 0 once it is settled
    std::size_t unfinished = 0;
    Removal removal;
    bool releasing = false;  // a Release is unanswered
  };
  using Pages = std::map<wire::Number, Page>;

  Pages::iterator page_of(wire::Number entry) { return std::prev(pages_.upper_bound(entry)); }
  void settle(Pages::iterator page);
  void secure(Pages::iterator page);
  void close(Pages::iterator page);

  DestinationActions& actions_;
  Directories& directories_;
  Assignments* assignments_;
  bool releases_late_;
  Pages pages_;
  std::size_t unsettled_ = 0;
  wire::Settled settled_;
};

}  // namespace rdcp::transfer
