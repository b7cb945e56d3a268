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
  pages_[first] = {directory, weight, entries.size(), {first, directories_.place_of(directory)}};
  directories_.hold(directory);
}

void Ledger::allow_removal(const Incoming& item, bool suspect) {
  Removal& removal = page_of(item.number)->second.removal;
  removal.copies.emplace_back(item.number, item.entry.name);
  removal.may_be_own_copy = removal.may_be_own_copy || suspect;
}

void Ledger::end(wire::Number entry) {
  const auto page = page_of(entry);
  if (--page->second.unfinished > 0) return;
  if (page->second.removal.copies.empty()) return close(page);
  releases_late_ ? settle(page) : secure(page);
}

void Ledger::release_late(bool allowed) {
  for (auto page = pages_.begin(); page != pages_.end();) allowed ? secure(page++) : close(page++);
}

void Ledger::secure(Pages::iterator page) { actions_.secure(std::move(page->second.removal)); }

void Ledger::secured(const Secured& page) {
  if (page.entries.empty()) return actions_.unpin(page.page);
  pages_.at(page.page).releasing = true;
  actions_.send(wire::encode(wire::Release{page.page, page.entries, page.marker}));
}

void Ledger::hear(const wire::Released& message) {
  const auto page = pages_.find(message.page);
  if (page == pages_.end() || !std::exchange(page->second.releasing, false))
    throw protocol_error("no release was due");
  actions_.unpin(page->first);
}

void Ledger::unpinned(wire::Number page) { close(pages_.find(page)); }

void Ledger::settle(Pages::iterator page) {
  if (page->second.weight == 0) return;
  unsettled_ -= std::exchange(page->second.weight, 0);
  settled_.pages.push_back(page->first);
  if (assignments_ != nullptr) assignments_->count_settled(page->second.directory);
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
