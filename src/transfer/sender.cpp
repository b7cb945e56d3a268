#include "rdcp/transfer/sender.hpp"

#include <algorithm>

#include "rdcp/wire/chunk.hpp"

namespace rdcp::transfer {
namespace {

// Every unsettled entry, and many damaged chunks besides.
constexpr std::size_t kMaxQueuedWants = 8 * wire::kEntryWindow;

}  // namespace

void Sender::start(const wire::Begin& begin, CursorPtr top) {
  RDCP_ASSERT(stage_ == Stage::starting);
  stage_ = Stage::waiting;
  queue_walk(wire::kTop, std::move(top));
  actions_.send(wire::encode(begin));
}

void Sender::receive(const wire::Frame& frame) {
  if (stage_ == Stage::waiting) {
    destination_ = wire::decode<wire::Ready>(frame).destination;
    stage_ = Stage::working;
    return;
  }
  if (stage_ != Stage::working) throw wire::unexpected(frame);
  switch (frame.type) {
    case wire::Type::wants:
      return queue_wants(wire::decode<wire::Wants>(frame).wants);
    case wire::Type::settled:
      for (const wire::Number first : wire::decode<wire::Settled>(frame).pages) settle(first);
      return;
    case wire::Type::finished:
      if (!walks_.empty() || !pages_.empty()) {
        throw protocol_error("it finished before it had acknowledged every file");
      }
      stage_ = Stage::finished;
      return;
    default:
      throw wire::unexpected(frame);
  }
}

void Sender::queue_walk(wire::Number directory, CursorPtr cursor) {
  walks_[directory].cursor = std::move(cursor);
  to_list_.push_back(directory);
}

void Sender::listed(wire::Number directory, Page page) {
  RDCP_ASSERT(page.found.size() <= wire::kPageEntries);
  --listings_;
  Walk& walk = walks_.at(directory);
  --walk.listings;
  walk.ended = walk.ended || !page.more;
  if (!walk.ended && !std::exchange(walk.large, true)) to_list_.push_back(directory);
  wire::Entries message{directory, {}, walk.ended && walk.listings == 0};
  if (message.last) walks_.erase(directory);
  for (Error& problem : page.problems) actions_.report(std::move(problem));

  const wire::Number first = next_number_;
  SentPage sent{page.found.size(), {}};
  for (Found& found : page.found) {
    const wire::Number number = next_number_++;
    const wire::Entry& entry = message.entries.emplace_back(std::move(found.entry));
    if (entry.kind == wire::Kind::directory) queue_walk(number, std::move(found.contents));
    if (entry.kind == wire::Kind::file) {
      sent.files.push_back(
          {number, 0, std::move(found.directory), entry.name, entry.size, found.stamp});
    }
  }
  unsettled_ += sent.entries;
  if (sent.entries > 0) pages_.emplace(first, std::move(sent));
  if (!message.entries.empty() || message.last) actions_.send(wire::encode(message));
}

void Sender::settle(wire::Number first) {
  const auto page = pages_.extract(first);
  if (!page) throw protocol_error("it acknowledged entries that were never sent");
  unsettled_ -= page.mapped().entries;
}

void Sender::queue_wants(const std::vector<wire::Want>& wants) {
  if (unsorted_.size() + small_.size() + large_.size() + wants.size() > kMaxQueuedWants) {
    throw protocol_error("it wants more than was listed");
  }
  for (const wire::Want& want : wants) {
    const SourceFile* file = find(want.file, want.attempt);
    if (file == nullptr) continue;
    if (want.range.length == 0 ? file->size != 0 : !want.range.fits_in(file->size)) {
      throw protocol_error("it wants a range outside a file");
    }
    unsorted_.push_back(want);
  }
}

// Null for an attempt that has been overtaken, or a file that the Receiver has given up on.
SourceFile* Sender::find(wire::Number file, std::uint32_t attempt) {
  if (file >= next_number_) throw protocol_error("it wants a file that was not listed");
  auto page = pages_.upper_bound(file);
  if (page == pages_.begin()) return nullptr;
  --page;
  if (file >= page->first + page->second.entries) return nullptr;

  std::vector<SourceFile>& files = page->second.files;
  const auto found = std::partition_point(
      files.begin(), files.end(), [&](const SourceFile& other) { return other.number < file; });
  if (found == files.end() || found->number != file) {
    throw protocol_error("it wants the data of something that is not a regular file");
  }
  if (attempt > found->attempt) throw protocol_error("it wants a version that was not listed");
  return attempt == found->attempt ? &*found : nullptr;
}

void Sender::pack_gone(std::uint64_t bytes) {
  --packs_;
  pack_bytes_ -= bytes;
}

void Sender::streamed(const Reading& reading) {
  --streams_;
  give_word(reading);
}

void Sender::give_word(const Reading& reading) {
  const wire::Word& word = reading.word;
  SourceFile* file = find(word.file, word.attempt);
  if (file == nullptr) return;
  if (word.says != wire::Word::Says::held) ++file->attempt;
  if (word.says == wire::Word::Says::changed) {
    file->size = word.size;
    file->stamp = reading.stamp;
  } else if (word.says != wire::Word::Says::held) {
    actions_.report(reading.problem);
  }
  actions_.send(wire::encode(word));
}

void Sender::advance() {
  if (stage_ != Stage::working) return;
  start_listings();
  if (chunk_bytes_ == 0) return;
  for (const wire::Want& want : std::exchange(unsorted_, {})) {
    const SourceFile* file = find(want.file, want.attempt);
    if (file != nullptr) (file->size <= chunk_bytes_ ? small_ : large_).push_back(want);
  }
  start_streams();
  start_packs();
}

void Sender::start_listings() {
  while (!to_list_.empty() && listings_ < limits_.listings &&
         unsettled_ + (listings_ + 1) * wire::kPageEntries <= wire::kEntryWindow) {
    const wire::Number directory = to_list_.back();
    const auto found = walks_.find(directory);
    if (found == walks_.end() || found->second.ended) {
      to_list_.pop_back();
      continue;
    }
    Walk& walk = found->second;
    if (!walk.large) to_list_.pop_back();
    ++walk.listings;
    ++listings_;
    actions_.list(directory, walk.cursor);
  }
}

void Sender::start_packs() {
  while (!small_.empty() && packs_ < limits_.packs &&
         (packs_ == 0 || pack_bytes_ + chunk_bytes_ <= limits_.pack_bytes)) {
    std::vector<SourceFile> files;
    std::uint64_t bytes = 0;
    for (; !small_.empty() && files.size() < wire::kMaxExtents; small_.pop_front()) {
      const SourceFile* file = find(small_.front().file, small_.front().attempt);
      if (file == nullptr) continue;
      if (bytes + file->size > chunk_bytes_) break;
      bytes += file->size;
      files.push_back(*file);
    }
    if (files.empty()) continue;
    ++packs_;
    pack_bytes_ += bytes;
    actions_.pack(std::move(files));
  }
}

void Sender::start_streams() {
  for (; !large_.empty() && streams_ < limits_.streams; large_.pop_front()) {
    const wire::Want& want = large_.front();
    const SourceFile* file = find(want.file, want.attempt);
    if (file == nullptr) continue;
    ++streams_;
    actions_.stream(*file, want);
  }
}

}  // namespace rdcp::transfer
