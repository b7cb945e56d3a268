// What a node's lanes and file pool would do.
#include "cluster.hpp"

namespace rdcp::sim {

using Outcome = transfer::Finding::Outcome;

NodeHost::NodeHost(Cluster& cluster, std::size_t open_files)
    : Host(cluster),
      receiver_(*this, request_, filter_,
                {.options = options_,
                 .limits = {open_files, 4 * open_files, open_files * kMiB, true},
                 .relay = [this](const transfer::Incoming& file) { node.over(file); }}) {
  receiver_.intake().lanes_ready(wire::kStripeBytes);
}

void NodeHost::advance() {
  receiver_.advance();
  while (const std::optional<wire::Frame> frame = node.speak()) {
    receiver_.receive(*frame);
    receiver_.advance();
  }
  supplier.advance();
  fetcher.advance();
  if (receiver_.finished() && !finished_at) finished_at = cluster_.now;
}

wire::Heartbeat NodeHost::heartbeat() {
  wire::Heartbeat heartbeat = Host::heartbeat();
  heartbeat.waiting = fetcher.waiting() || node.awaits_catalogue();
  heartbeat.lane_bytes = {bytes_received};
  heartbeat.complete = receiver_.finished();
  return heartbeat;
}

void NodeHost::arrive(const std::vector<std::pair<transfer::LocatedPiece, bool>>& batch) {
  std::vector<transfer::Arrival> intact;
  std::vector<wire::Version> filled;
  for (const auto& [located, right] : batch) {
    bytes_received += located.range.length;
    if (!right) {
      fetcher.ask_origin(located.piece);
      continue;
    }
    const auto open = unwritten_.find(located.piece.version);
    const bool written = open != unwritten_.end() && disk.emplace(located.piece, true).second;
    intact.push_back({located.piece, {}, located.block, written});
    if (written && --open->second == 0) filled.push_back(located.piece.version);
  }
  const transfer::Pack whole = node.take(intact);
  if (!whole.extents.empty()) receiver_.intake().pack_arrived(whole);
  for (const wire::Version version : filled)
    receiver_.intake().filled(wire::file_of(version), wire::attempt_of(version));
}

void NodeHost::ask(wire::Edge edge, const wire::Ask& pieces) {
  if (!cluster_.edges.contains(edge)) return;
  Host& parent = cluster_.host(cluster_.edges.at(edge).parent);
  parent.later(Cluster::kLatency, [=, &parent] { parent.supplier.hear(edge, pieces); });
}

void NodeHost::fetch(const wire::Fetch& asked) {
  later(2 * Cluster::kLatency, [this, asked] {
    std::vector<std::pair<transfer::LocatedPiece, bool>> batch;
    for (const Piece& piece : asked.pieces) {
      if (!asked.with_data) {
        node.hear_sum(piece, {});
        continue;
      }
      cluster_.origin.bytes_sent +=
          batch.emplace_back(cluster_.origin.piece_index.locate(piece), true).first.range.length;
    }
    arrive(batch);
    fetcher.fetched();
  });
}

bool NodeHost::seek_sum(Piece piece) {
  fetcher.seek_sum(piece);
  return true;
}

void NodeHost::on_disk(std::function<void()> event) {
  later(cluster_.below(10 * Cluster::kLatency), std::move(event));
}

void NodeHost::prepare(wire::Begin /*begin*/) {
  on_disk([this] { receiver_.prepared({transfer::make_place(nullptr, ".")}); });
}

void NodeHost::examine(std::shared_ptr<transfer::Examination> page) {
  on_disk([this, page] {
    std::vector<transfer::Finding> findings;
    for (const transfer::Incoming& item : page->items) {
      findings.push_back({up_to_date.contains(item.number) ? Outcome::unchanged : Outcome::needed});
    }
    receiver_.examined(*page, findings);
  });
}

void NodeHost::conclude(bool /*may_delete*/) {
  on_disk([this] { receiver_.concluded(true); });
}

void NodeHost::finish_directory(transfer::FinishedDirectory directory) {
  on_disk([this, directory] { receiver_.directories().finished({directory.number, {}}); });
}

void NodeHost::store(std::vector<transfer::PackedFile> files,
                     std::shared_ptr<const Bytes> payload) {
  on_disk([this, files, bytes = payload->size()] {
    std::vector<transfer::Stored> results;
    for (const auto& [file, data] : files) {
      results.push_back({file.number});
      if (unwritable.contains(file.number)) {
        results.back().problem = Error(Status::partial, "cannot create");
        continue;
      }
      const wire::Version version = wire::version_of(file.number, file.attempt);
      committed[file.number] = version;
      for (std::uint64_t index = 0; index < transfer::pieces_in(file.entry.size); ++index) {
        disk[{version, index}] = true;
      }
    }
    receiver_.intake().pack_stored(results, bytes);
  });
}

void NodeHost::open(transfer::Incoming file) {
  node.opened(file);
  on_disk([this, file] {
    transfer::Opened opened{{file.number}};
    if (unwritable.contains(file.number)) {
      opened.result.problem = Error(Status::partial, "cannot create");
    } else {
      unwritten_[wire::version_of(file.number, file.attempt)] =
          transfer::pieces_in(file.entry.size);
    }
    receiver_.intake().opened(opened);
  });
}

wire::Version NodeHost::close(wire::Number file) {
  const auto is_of_it = [file](const auto& open) { return wire::file_of(open.first) == file; };
  return unwritten_.extract(std::find_if(unwritten_.begin(), unwritten_.end(), is_of_it)).key();
}

void NodeHost::commit(wire::Number file) {
  committed[file] = close(file);
  on_disk([this, file] { receiver_.intake().committed({file}); });
}

void NodeHost::discard(wire::Number file, bool /*resumable*/) {
  close(file);
  on_disk([this, file] { receiver_.intake().discarded(file); });
}

}  // namespace rdcp::sim
