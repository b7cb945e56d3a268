#include "rdcp/transfer/broadcast/fetcher.hpp"

#include "rdcp/wire/chunk.hpp"

namespace rdcp::transfer {

Fetcher::Fetcher(Actions& actions, const PieceIndex& piece_index)
    : actions_(actions), piece_index_(piece_index) {
  want(wire::kCatalogue, {0, wire::kMaxFileBytes});  // what lies past its end never comes
}

void Fetcher::attach(std::uint32_t tree, wire::Edge edge) {
  edges_.at(tree) = edge;
  for (const wire::Piece& piece : asked_) {
    if (piece_index_.tree_of(piece) == tree) unsent_.at(tree).insert(piece);
  }
}

void Fetcher::want(wire::Version version, Range range) {
  const std::uint64_t first = range.offset / wire::kPieceBytes;
  for (Window& window : wanted_[version]) window.queued.emplace_back(first, pieces_in(range.end()));
  stirred_.insert(version);
}

void Fetcher::drop(wire::Version version) {
  wanted_.erase(version);
  stirred_.erase(version);
  asked_.erase(asked_.lower_bound({version}), asked_.lower_bound({version + 1}));
}

bool Fetcher::take(wire::Piece piece) {
  if (asked_.erase(piece) == 0) return false;
  --wanted_.at(piece.version).at(piece_index_.tree_of(piece)).asked;
  stirred_.insert(piece.version);
  return true;
}

void Fetcher::ask_again(wire::Piece piece) {
  if (asked_.contains(piece)) unsent_.at(piece_index_.tree_of(piece)).insert(piece);
}

void Fetcher::ask_origin(wire::Piece piece) {
  if (asked_.contains(piece)) for_origin_.insert(piece);
}

void Fetcher::seek_sum(wire::Piece piece) { sums_.insert(piece); }

void Fetcher::fetched() {
  if (fetches_ == 0) throw protocol_error("it sent pieces that were not asked for");
  --fetches_;
}

// Asks pass through the Coordinator, so they go seldom and far ahead. They reserve no memory: a
// small file was granted before it was wanted, and a lane writes a large one as it comes.
void Fetcher::fill(wire::Version version, std::uint32_t tree, Window& window) {
  const std::size_t most = version == wire::kCatalogue ? 32 : 2048;
  if (window.asked > most / 2) return;
  while (!window.queued.empty() && window.asked < most) {
    auto& [next, end] = window.queued.front();
    const wire::Piece piece{version, next};
    if (++next == end) window.queued.pop_front();
    if (piece_index_.tree_of(piece) != tree || !asked_.insert(piece).second) continue;
    ++window.asked;
    unsent_.at(tree).insert(piece);
  }
}

void Fetcher::send_asks(wire::Edge edge, const std::set<wire::Piece>& pieces) {
  wire::Ask ask;
  for (const wire::Piece& piece : pieces) {
    if (!ask.runs.empty()) {
      wire::Ask::Run& run = ask.runs.back();
      const wire::Piece further{run.first.version, run.first.index + run.pieces};
      const wire::Piece next_file{run.first.version + run.files, run.first.index};
      if ((run.files == 1 && piece == further) || (run.pieces == 1 && piece == next_file)) {
        ++(piece == further ? run.pieces : run.files);
        continue;
      }
    }
    if (ask.runs.size() == wire::kMaxListItems) actions_.ask(edge, std::exchange(ask, {}));
    ask.runs.push_back({piece});
  }
  if (!ask.runs.empty()) actions_.ask(edge, ask);
}

void Fetcher::send_fetch(std::set<wire::Piece>& pieces, bool with_data) {
  const std::size_t most = with_data ? wire::Fetch::kMostWithData : wire::kMaxExtents;
  for (; !pieces.empty() && fetches_ < wire::Fetch::kMostUnanswered; ++fetches_) {
    wire::Fetch fetch{{}, with_data};
    while (!pieces.empty() && fetch.pieces.size() < most) {
      fetch.pieces.push_back(pieces.extract(pieces.begin()).value());
    }
    actions_.fetch(fetch);
  }
}

void Fetcher::advance() {
  for (const wire::Version version : std::exchange(stirred_, {})) {
    Wanted& wanted = wanted_.at(version);
    for (std::uint32_t tree = 0; tree < wire::kTrees; ++tree) fill(version, tree, wanted.at(tree));
    if (wanted[0].asked + wanted[1].asked == 0) wanted_.erase(version);
  }
  for (std::uint32_t tree = 0; tree < wire::kTrees; ++tree) {
    if (const auto edge = edges_.at(tree)) send_asks(*edge, std::exchange(unsent_.at(tree), {}));
  }
  send_fetch(for_origin_, true);
  send_fetch(sums_, false);
}

}  // namespace rdcp::transfer
