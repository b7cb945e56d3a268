#include "rdcp/transfer/ledger.hpp"

namespace rdcp::transfer {

void Ledger::open(wire::Number first, wire::Number directory,
                  const std::vector<wire::Entry>& entries) {
  std::size_t weight = 0;
  for (const wire::Entry& entry : entries) weight += entry.weight();
  unsettled_ += weight;
  if (entries.size() > wire::kPageEntries || unsettled_ > wire::kEntryWindow) {
    throw protocol_error("more entries came than the window allows");
  }
  if (entries.empty()) return;
  pages_[first] = {directory, directories_.place_of(directory), weight, entries.size()};
  directories_.hold(directory);
}

void Ledger::allow_removal(wire::Number entry, bool suspect) {
  Page& page = page_of(entry)->second;
  page.removable.push_back(entry);
  page.suspect = page.suspect || suspect;
}

void Ledger::end(wire::Number entry) {
  const auto page = page_of(entry);
  if (--page->second.unfinished > 0) return;
  if (page->second.removable.empty()) return close(page);
  releases_late_ ? settle(page) : secure(page);
}

void Ledger::release_late(bool allowed) {
  for (auto page = pages_.begin(); page != pages_.end();) allowed ? secure(page++) : close(page++);
}

void Ledger::secure(Pages::iterator page) {
  if (page->second.suspect) directories_.touch(page->second.directory);
  actions_.secure(page->first, page->second.place, page->second.suspect);
}

void Ledger::secured(const Stored& page, const std::string& marker) {
  const auto found = pages_.find(page.number);
  if (page.problem) {
    actions_.report(*page.problem);
    return close(found);
  }
  found->second.marker = marker;
  actions_.send(wire::encode(wire::Release{page.number, found->second.removable, marker}));
}

void Ledger::hear(const wire::Released& message) {
  const auto page = pages_.find(message.page);
  if (page == pages_.end() || !page->second.marker) throw protocol_error("no release was due");
  std::string marker = *std::exchange(page->second.marker, std::nullopt);
  if (marker.empty()) return close(page);
  actions_.unmark(page->first, {page->second.place, std::move(marker)});
}

void Ledger::unmarked(wire::Number page) { close(pages_.find(page)); }

void Ledger::settle(Pages::iterator page) {
  if (page->second.weight == 0) return;
  unsettled_ -= std::exchange(page->second.weight, 0);
  settled_.pages.push_back(page->first);
  if (settled_.pages.size() == wire::kMaxListItems) flush();
}

void Ledger::close(Pages::iterator page) {
  settle(page);
  directories_.release(pages_.extract(page).mapped().directory);
}

void Ledger::flush() {
  if (!settled_.pages.empty()) actions_.send(wire::encode(std::exchange(settled_, {})));
}

}  // namespace rdcp::transfer
