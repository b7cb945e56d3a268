#include "rdcp/transfer/broadcast/node.hpp"

namespace rdcp::transfer {

void Node::begin(wire::Frame begin) {
  if (begin_) throw wire::unexpected(begin);
  unsaid_.push_back(begin);
  begin_ = std::move(begin);
}

void Node::say(wire::Number file, wire::Word::Says says) {
  unsaid_.push_back(wire::encode(wire::Word{file, 0, says}));
}

void Node::spoil(wire::Number file) {
  if (file == wire::kCatalogue || !stock_.spoil(file)) return;
  fetcher_.drop(file);
  assemblies_.erase(file);
  if (playing_) say(file, wire::Word::Says::failed);
}

void Node::hear_sum(wire::Piece piece, const wire::Sha256& sum) {
  stock_.note_sum(piece, sum);
  supplier_.offer(piece, 1);
}

Pack Node::take(const std::vector<Arrival>& pieces) {
  Pack pack;
  Bytes payload;
  for (const Arrival& arrival : pieces) {
    const wire::Piece piece = arrival.piece;
    if (piece.file == wire::kCatalogue) {
      if (fetcher_.take(piece)) stock_.catalogue().add(piece.index, arrival.data, arrival.sum);
    } else if (arrival.written) {
      fetcher_.take(piece);
      stock_.note_sum(piece, arrival.sum);
      stock_.store(piece);
    } else if (stock_.size_of(piece.file) <= wire::kStripeBytes && fetcher_.take(piece)) {
      stock_.note_sum(piece, arrival.sum);
      assemble(arrival, pack, payload);
    }
    supplier_.offer(piece, 1);
  }
  pack.payload = std::make_shared<const Bytes>(std::move(payload));
  return pack;
}

void Node::assemble(const Arrival& arrival, Pack& pack, Bytes& payload) {
  const wire::Number file = arrival.piece.file;
  const std::uint64_t size = stock_.size_of(file);
  const Range range = range_of_piece(arrival.piece.index, size);
  if (!arrival.data.empty() && arrival.data.size() != range.length) {
    throw protocol_error("a piece has the wrong length");
  }
  Assembly& assembly = assemblies_[file];
  assembly.data.resize(size);
  std::copy(arrival.data.begin(), arrival.data.end(),
            ByteSpan(assembly.data).subspan(range.offset).begin());
  if (++assembly.pieces < pieces_in(size)) return;
  pack.extents.push_back({file, 0, {0, size}});
  payload.insert(payload.end(), assembly.data.begin(), assembly.data.end());
  assemblies_.erase(file);
}

void Node::hear(const wire::Frame& frame) {
  if (frame.type == wire::Type::ready) {
    playing_ = true;
  } else if (frame.type == wire::Type::wants) {
    for (const wire::Want& one : wire::decode<wire::Wants>(frame).wants) want(one);
  } else if (frame.type == wire::Type::settled) {
    for (const wire::Number first : wire::decode<wire::Settled>(frame).pages) {
      unsettled_ -= weights_.extract(first).mapped();
    }
  } else {
    RDCP_ASSERT(frame.type == wire::Type::finished && begin_);
    playing_ = false;
    reader_ = {};
    next_number_ = wire::kTop + 1;
    if (std::exchange(walks_again_, false) && begin_) unsaid_.push_back(*begin_);
  }
}

// The origin gives a digest only of a piece that it read from the version that was listed, so its
// word can be given beforehand.
void Node::want(const wire::Want& want) {
  if (stock_.is_spoiled(want.file)) return say(want.file, wire::Word::Says::failed);
  fetcher_.want(want.file, want.range);
  if (stock_.size_of(want.file) > wire::kStripeBytes) say(want.file, wire::Word::Says::held);
}

void Node::place(const Incoming& file, bool whole) {
  stock_.place({file.number, 0, file.directory, file.entry.name}, whole);
}

void Node::kept(const wire::Extent& extent) {
  const wire::Piece first = wire::Piece::of(extent);
  for (wire::Piece piece = first; piece.index < pieces_in(extent.range.end()); ++piece.index) {
    stock_.store(piece);
  }
  supplier_.offer(first, pieces_in(extent.range.length));
}

// Even one that failed or was left is offered. The child finds out, and turns to the origin.
void Node::over(const Incoming& file) {
  place(file, true);
  fetcher_.drop(file.number);
  supplier_.offer({file.number});
}

void Node::read_page() {
  std::optional<wire::Frame> frame = reader_.next(stock_.catalogue());
  if (!frame) return;
  const auto message = wire::decode<wire::Entries>(*frame);
  if (!walks_again_) stock_.list(message);
  Page page{std::move(*frame), message.entries.size()};
  for (const wire::Entry& entry : message.entries) page.weight += entry.weight();
  page_ = std::move(page);
}

std::optional<wire::Frame> Node::speak() {
  if (!unsaid_.empty()) {
    wire::Frame frame = std::move(unsaid_.front());
    unsaid_.pop_front();
    return frame;
  }
  if (playing_ && !page_) read_page();
  if (!page_ || unsettled_ + page_->weight > wire::kEntryWindow) return std::nullopt;
  Page page = std::move(*page_);
  page_.reset();
  if (page.entries > 0) weights_[next_number_] = page.weight;
  next_number_ += page.entries;
  unsettled_ += page.weight;
  return std::move(page.frame);
}

}  // namespace rdcp::transfer
