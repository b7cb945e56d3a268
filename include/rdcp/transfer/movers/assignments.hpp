#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "rdcp/transfer/destination.hpp"

namespace rdcp::transfer {

// The part of a mover's Receiver that knows which assignment each entry belongs to. It decides
// which entries go back to the Coordinator, and reports how the others end.
//
// The Receiver and the Sender take an assignment for a directory, whose number is its serial.
class Assignments : NonCopyable {
 public:
  // No action may call back before it returns.
  class Actions {
   public:
    virtual void report_entry(wire::EntryReport report) = 0;
    virtual void report_assignment(wire::AssignmentReport report) = 0;
    virtual void offer(wire::SplitOffer file) = 0;

   protected:
    ~Actions() = default;
  };

  Assignments(Actions& actions, const wire::CopyOptions& options)
      : actions_(actions), options_(options) {}

  // `leaders` has the message's, by their indexes.
  void open(wire::CopyNames message, std::map<std::uint32_t, Leader> leaders);
  // Returns the entry that the assignment has offered. Throws if there is none.
  wire::Number take_split(std::uint64_t serial);
  bool empty() const { return open_.empty(); }
  // True if every assignment that is open waits for other movers' parts.
  bool waiting() const { return open_.size() == offers_; }

  // The Receiver calls the rest. For a page it calls page_arrived(), then add() and admit() for
  // each entry.
  void page_arrived(const wire::Entries& page);
  void add(wire::Number serial, wire::Number entry, const std::string& name);
  // These two return false if the entry has been given back, and the Receiver is to drop it.
  bool admit(Incoming& item);
  bool keeps(const Incoming& item, const Finding& finding);
  void offer(const Incoming& file, wire::SplitFile opened);
  wire::EntryReport& report_of(wire::Number entry) { return entries_.at(entry).report; }
  // An outcome of `needed` gives the entry back.
  void end(const Incoming& item, wire::Outcome outcome, bool may_lead);
  // Call this for each page that is settled, and once the assignment's directory is ready.
  void count_settled(wire::Number serial);
  // Reports the assignments that are over. Call it after their pages have been acknowledged.
  void flush();

 private:
  struct Assignment {
    wire::CopyNames message;
    std::map<std::uint32_t, Leader> leaders;
    std::map<std::string, std::uint32_t> unlisted;  // the indexes of the names yet to arrive
    std::size_t unsettled = 1;                      // its pages, and the opening of its directory
    bool listed = false;
    bool faulty = false;
    wire::Number offered = 0;
  };

  struct Entry {
    wire::EntryReport report;
    std::uint64_t backlog_bytes = 0;  // its part of backlog_bytes_
    bool replaced = false;            // its name has led to another file since its links were noted
  };

  Assignment& assignment_of(const Entry& entry) { return open_.at(entry.report.assignment); }
  bool has_data(const Incoming& item, const Finding& finding) const;
  void close(wire::Number entry, wire::EntryReport::Fate fate);

  Actions& actions_;
  const wire::CopyOptions& options_;
  std::map<std::uint64_t, Assignment> open_;
  std::unordered_map<wire::Number, Entry> entries_;
  std::vector<std::uint64_t> stirred_;  // assignments that may be over
  std::uint64_t backlog_bytes_ = 0;     // of the data that this mover has kept, and not moved yet
  std::size_t offers_ = 0;
};

}  // namespace rdcp::transfer
