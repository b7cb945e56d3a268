#include "rdcp/transfer/receiver.hpp"

#include <fmt/core.h>

namespace rdcp::transfer {
namespace {

using Outcome = Finding::Outcome;
using Action = wire::Change::Action;

// The Sender walks depth first, so a real tree keeps some thousands open.
constexpr std::size_t kMaxOpenDirectories = 1'000'000;

}  // namespace

Receiver::Receiver(Actions& actions, Request request, Settings settings)
    : actions_(actions),
      request_(std::move(request)),
      settings_(settings),
      intake_(actions, settings.limits,
              [this](const IncomingFile& file, bool stored) { file_ended(file, stored); }) {}

void Receiver::receive(const wire::Frame& frame) {
  if (stage_ == Stage::waiting) return begin(wire::decode<wire::Begin>(frame));
  if (stage_ == Stage::preparing) throw wire::unexpected(frame);
  if (frame.type == wire::Type::word) return intake_.hear(wire::decode<wire::Word>(frame));
  take_entries(wire::decode<wire::Entries>(frame));
}

void Receiver::begin(const wire::Begin& begin) {
  using Shape = wire::Begin::Shape;
  if (begin.shape > Shape::many) throw protocol_error("the sources have no known shape");
  if (begin.top) {
    if (!request_.includes_contents() || !settings_.options.recursive ||
        begin.shape != Shape::many) {
      throw protocol_error("a directory's contents were not asked for");
    }
    check_attributes(*begin.top);
  }
  stage_ = Stage::preparing;
  shape_ = begin.shape;
  directories_[wire::kTop].attributes = begin.top;
  actions_.prepare(begin);
}

void Receiver::prepared(Prepared destination) {
  stage_ = Stage::working;
  rename_ = std::move(destination.rename);
  Directory& top = directories_.at(wire::kTop);
  top.place = std::move(destination.top);
  open_directory(wire::kTop, destination.finding);
  if (top.attributes && destination.finding.outcome != Outcome::unchanged) {
    const bool created = destination.finding.outcome == Outcome::created;
    note_change(*top.place, {.kind = wire::Kind::directory},
                created ? Action::copied : Action::attributes);
  }
  actions_.send(wire::encode(wire::Ready{std::move(destination.identity)}));
}

void Receiver::take_entries(wire::Entries message) {
  const auto found = directories_.find(message.directory);
  if (found == directories_.end() || found->second.listed) {
    throw protocol_error("entries came for a directory that is not open");
  }
  Directory& directory = found->second;
  const std::size_t count = message.entries.size();
  unsettled_ += count;
  if (count > wire::kPageEntries || unsettled_ > wire::kEntryWindow) {
    throw protocol_error("more entries came than the window allows");
  }

  const wire::Number first = next_number_;
  for (wire::Entry& entry : message.entries) {
    check_entry(entry, settings_.options);
    if (message.directory == wire::kTop) check_top_entry(entry);
    if (entry.kind == wire::Kind::directory) add_directory(next_number_, message.directory, entry);
    ++next_number_;
  }
  if (count > 0) {
    pages_[first] = {message.directory, count, count};
    ++unexamined_pages_;
    directory.unfinished += count;
    directory.waiting.push_back({.first = first,
                                 .directory = directory.place,
                                 .by_user = message.directory == wire::kTop && !rename_.empty(),
                                 .entries = std::move(message.entries)});
    to_examine_.push_back(message.directory);
  }
  if (message.last) {
    directory.listed = true;
    --unlisted_directories_;
    release(message.directory);
  }
}

void Receiver::check_top_entry(wire::Entry& entry) {
  using Shape = wire::Begin::Shape;
  const bool announced =
      shape_ == Shape::many || (shape_ != Shape::nothing && next_number_ == wire::kTop + 1);
  if (!announced || !request_.allows(entry.name)) {
    throw protocol_error(fmt::format("\"{}\" was not asked for", entry.name));
  }
  if (!rename_.empty()) renamed_from_ = std::exchange(entry.name, rename_);
}

void Receiver::add_directory(wire::Number number, wire::Number parent, const wire::Entry& entry) {
  const Directory& above = directories_.at(parent);
  if (above.depth >= wire::kMaxDepth || directories_.size() >= kMaxOpenDirectories) {
    throw protocol_error("too many directories are open");
  }
  ++unlisted_directories_;
  // One count more than the top has: it must not finish before it has been examined.
  directories_.emplace(number, Directory{.parent = parent,
                                         .depth = above.depth + 1,
                                         .place = make_place(above.place, entry.name),
                                         .attributes = entry.attributes,
                                         .unfinished = 2});
}

void Receiver::open_directory(wire::Number number, const Finding& finding) {
  using State = Directory::State;
  Directory& directory = directories_.at(number);
  directory.state = finding.outcome == Outcome::failed    ? State::failed
                    : finding.outcome == Outcome::created ? State::created
                                                          : State::existing;
  directory.mode = finding.prior.mode;
  directory.touched = finding.outcome != Outcome::unchanged || directory.mode.has_value();
  to_examine_.push_back(number);
}

void Receiver::examine_waiting_pages() {
  using State = Directory::State;
  while (!to_examine_.empty()) {
    const auto found = directories_.find(to_examine_.back());
    to_examine_.pop_back();
    if (found == directories_.end()) continue;
    const State state = found->second.state;
    if (state == State::unexamined) continue;
    for (Examination& page : std::exchange(found->second.waiting, {})) {
      if (state == State::failed) {
        // The directory's own failure has been reported, and stands for all that is in it.
        examined(page, std::vector(page.entries.size(), Finding{Outcome::failed}));
      } else {
        page.empty = state == State::created;
        actions_.examine(std::make_shared<const Examination>(std::move(page)));
      }
    }
  }
}

void Receiver::examined(const Examination& page, const std::vector<Finding>& findings) {
  RDCP_ASSERT(findings.size() == page.entries.size());
  --unexamined_pages_;
  for (std::size_t index = 0; index < findings.size(); ++index) apply(page, index, findings[index]);
}

void Receiver::apply(const Examination& page, std::size_t index, const Finding& finding) {
  const wire::Number number = page.first + index;
  const wire::Entry& entry = page.entries[index];
  const wire::Number parent = page_of(number)->second.directory;
  const Outcome outcome = finding.outcome;

  if (!finding.problem.operation.empty()) actions_.report(finding.problem);
  if (outcome == Outcome::created) note_change(*page.directory, entry, Action::copied);
  if (outcome == Outcome::attributes) note_change(*page.directory, entry, Action::attributes);
  if (outcome == Outcome::created || outcome == Outcome::needed || outcome == Outcome::failed) {
    directories_.at(parent).touched = true;
  }
  if (entry.kind == wire::Kind::file) tally_.bytes_total += entry.size;

  if (outcome == Outcome::needed) {
    ++tally_.needed;
    tally_.bytes_needed += entry.size;
    return intake_.add({number, 0, page.directory, entry, finding.prior});
  }
  settle(number);
  if (entry.kind == wire::Kind::directory) {
    open_directory(number, finding);
    return release(number);
  }
  if (entry.kind == wire::Kind::file)
    ++(outcome == Outcome::failed ? tally_.failed : tally_.skipped);
  release(parent);
}

void Receiver::file_ended(const IncomingFile& file, bool stored) {
  ++(stored ? tally_.copied : tally_.failed);
  if (stored) note_change(*file.directory, file.entry, Action::copied);
  const wire::Number parent = page_of(file.number)->second.directory;
  settle(file.number);
  release(parent);
}

void Receiver::note_change(const Place& directory, const wire::Entry& entry, Action action) {
  if (!settings_.report_changes) return;
  const std::string& name = !directory.parent && !rename_.empty() ? renamed_from_ : entry.name;
  actions_.report_change(
      {relative_path(directory, name), entry.kind, action, entry.size, entry.target});
}

std::map<wire::Number, Receiver::OpenPage>::iterator Receiver::page_of(wire::Number entry) {
  return std::prev(pages_.upper_bound(entry));
}

void Receiver::settle(wire::Number entry) {
  const auto page = page_of(entry);
  if (--page->second.unfinished > 0) return;
  unsettled_ -= page->second.entries;
  settled_.pages.push_back(page->first);
  pages_.erase(page);
  if (settled_.pages.size() == wire::kMaxListItems) {
    actions_.send(wire::encode(std::exchange(settled_, {})));
  }
}

// Counts off one thing that the directory waits for, and finishes those that wait for no more.
void Receiver::release(wire::Number directory) {
  for (wire::Number number = directory;;) {
    Directory& current = directories_.at(number);
    if (--current.unfinished > 0) return;
    if (std::exchange(current.touched, false) && current.state != Directory::State::failed &&
        (current.attributes || current.mode)) {
      current.unfinished = 1;
      return actions_.finish_directory({number, current.place, current.attributes, current.mode});
    }
    const wire::Number parent = current.parent;
    directories_.erase(number);
    if (number == wire::kTop) return;
    number = parent;
  }
}

void Receiver::directory_finished(const Stored& directory) {
  if (directory.problem) actions_.report(*directory.problem);
  release(directory.number);
}

void Receiver::decide_on_lanes() {
  if (lanes_asked_ || tally_.needed == 0) return;
  // Files that wait for lanes keep their pages unsettled, and would in time stop the walk.
  const bool large = tally_.bytes_needed >= kSmallJobBytes || unsettled_ >= wire::kEntryWindow / 2;
  lanes_asked_ = large || tally_.complete;
  if (lanes_asked_) actions_.need_lanes(!large);
}

void Receiver::advance() {
  if (stage_ != Stage::working) return;
  examine_waiting_pages();
  tally_.complete = unlisted_directories_ == 0 && unexamined_pages_ == 0;
  decide_on_lanes();
  intake_.advance();
  if (!settled_.pages.empty()) actions_.send(wire::encode(std::exchange(settled_, {})));
  if (directories_.empty() && intake_.idle()) {
    stage_ = Stage::finished;
    actions_.send(wire::encode(wire::Finished{}));
  }
}

}  // namespace rdcp::transfer
