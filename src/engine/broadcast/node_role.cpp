// A node of a broadcast. Its lanes check each piece against the origin's digest, and write those of
// large files themselves, so a slow disk holds back only the credits of this node's own edges.
#include <fmt/core.h>

#include <list>

#include "../roles/receiving_role.hpp"
#include "rdcp/crypto/sha256.hpp"
#include "relaying_role.hpp"

namespace rdcp::engine {
namespace {

using transfer::Arrival;

bool is_intact(const Arrival& arrival) {
  if (arrival.data.empty()) return arrival.sum == wire::kAllZeros;
  crypto::Sha256 hash;
  hash.add(arrival.data);
  return hash.finish() == arrival.sum;
}

// False if it is there already.
bool write_piece(const std::shared_ptr<Target>& target, const Arrival& arrival) {
  const std::uint64_t size = target->file().entry.size;
  const Range range = transfer::range_of_piece(arrival.piece.index, size);
  if (range.offset >= size || (!arrival.data.empty() && arrival.data.size() != range.length)) {
    throw protocol_error("a piece has the wrong length");
  }
  if (!target->claim(range)) return false;
  arrival.data.empty() ? target->write_hole(range) : target->write(range.offset, arrival.data);
  thread_local fs::WriteBack write_back;
  write_back.wrote({target, &target->data()}, range);
  return true;
}

void count_down(std::atomic<std::size_t>* count) { --*count; }

class NodeRole final : public RelayingRole, transfer::Fetcher::Actions {
 public:
  explicit NodeRole(Context& context)
      : RelayingRole(context),
        fetcher_(*this, piece_index()),
        proxy_(piece_index(), fetcher_, supplier(), context.job.copy.walks_twice()),
        store_(make_store(context, proxy_,
                          [this](wire::Frame frame) { hear_store(std::move(frame)); })) {}

  void receive(const wire::Frame& frame) override {
    switch (frame.type) {
      case wire::Type::begin:
        return proxy_.begin(frame);
      case wire::Type::spoiled:
        return proxy_.spoil(wire::decode<wire::Spoiled>(frame).result);
      case wire::Type::query:
        return hear_origin(wire::decode<wire::Query>(frame).open());
      default:
        RelayingRole::receive(frame);
    }
  }

  void advance() override {
    store_->advance();
    while (std::optional<wire::Frame> frame = proxy_.speak()) {
      for (; frame; frame = proxy_.speak()) store_->receive(*frame);
      store_->advance();
    }
    RelayingRole::advance();
    fetcher_.advance();
    if (complete_ || !store_->finished()) return;
    context().reporter.flush();
    complete_ = context().counts_are_due = context().reporter.empty();
  }

  void beat() override {
    store_->beat();
    RelayingRole::beat();
  }

  void add_counts(wire::Heartbeat& heartbeat) override {
    const bool expects = fetcher_.waiting() || questions_ > 0 ||
                         (proxy_.awaits_catalogue() && !store_->tally().complete);
    heartbeat.waiting = expects && arriving_ == 0;
    heartbeat.complete = complete_;
    heartbeat.lane_bytes = {bytes_received_};
    heartbeat.bytes_in_holes = bytes_in_zeros_;
    RelayingRole::add_counts(heartbeat);
  }

  wire::FileTally tally() override { return store_->tally(); }
  std::string path_of(wire::Number file) override { return store_->path_of(file); }
  wire::Number awaited_file() override {
    const std::lock_guard lock(mutex_);
    return writing_.empty() ? 0 : writing_.front();
  }

 private:
  void hear_store(wire::Frame frame) {
    if (frame.type == wire::Type::probes) {
      frame = wire::encode(proxy_.with_versions(wire::decode<wire::Probes>(frame)));
    }
    if (frame.type == wire::Type::probes || frame.type == wire::Type::source_query) {
      ++questions_;
      return context().channel.send(wire::Query::around(0, std::move(frame)));
    }
    proxy_.hear(frame);
    if (frame.type == wire::Type::ready && !std::exchange(was_ready_, true)) {
      context().channel.send(std::move(frame));
    }
  }

  void hear_origin(const wire::Frame& frame) {
    if (frame.type == wire::Type::digests || frame.type == wire::Type::source_answer) {
      --questions_;
      return store_->receive(frame);
    }
    auto answer = wire::decode<wire::Fetched>(frame);
    if (!answer.payload) {
      for (std::size_t index = 0; index < answer.extents.size(); ++index) {
        proxy_.hear_sum(wire::Piece::of(answer.extents[index]), answer.sums.at(index));
      }
      return fetcher_.fetched();
    }
    const transfer::Pack pack{
        answer.extents, std::make_shared<const Bytes>(std::move(*answer.payload)), answer.sums};
    context().pool.submit([this, pack] {
      arrive("", pack);
      context().post([this] { fetcher_.fetched(); });
    });
  }

  void attach_parent(const wire::Attach& attach) override {
    fetcher_.attach(attach.tree, attach.edge);
  }

  void hear_parent(const wire::Frame& frame) override {
    if (frame.type == wire::Type::lost) {
      for (const wire::Extent& extent : wire::decode<wire::Lost>(frame).extents) {
        fetcher_.ask_again(wire::Piece::of(extent));
      }
      return;
    }
    for (const wire::Piece& piece : wire::decode<wire::Lacking>(frame).pieces) {
      fetcher_.ask_origin(piece);
    }
  }

  void damaged(const wire::ChunkHeader& header) override {
    context().notify(
        Error(Status::ok, "asking the source again").because("a chunk was corrupted on the way"));
    for (const wire::Extent& extent : header.extents) fetcher_.ask_origin(wire::Piece::of(extent));
  }

  // On a lane's thread; or for what the origin was asked, in the file pool, with no parent.
  void arrive(const std::string& parent, const transfer::Pack& pack) override {
    ++arriving_;
    const Handle<std::atomic<std::size_t>, count_down> counted(&arriving_);
    std::vector<Arrival> intact;
    std::vector<std::pair<std::shared_ptr<Target>, Range>> written;
    ByteView rest = *pack.payload;
    for (std::size_t index = 0; index < pack.extents.size(); ++index) {
      const wire::Extent& extent = pack.extents[index];
      if (index >= pack.sums.size() || extent.range.length > rest.size()) {
        throw protocol_error("a chunk's header is malformed");
      }
      Arrival arrival{wire::Piece::of(extent), pack.sums[index], rest.first(extent.range.length)};
      rest = rest.subspan(extent.range.length);
      std::shared_ptr<Target> target = store_->arrivals().targets().find(extent);
      if (!is_intact(arrival)) {
        context().post([this, parent, piece = arrival.piece] { refuse(parent, piece); });
        continue;
      }
      arrival.written = target && write_or_fail(target, arrival);
      intact.push_back(arrival);
      if (!arrival.written) continue;
      const Range range = transfer::range_of_piece(arrival.piece.index, target->file().entry.size);
      written.emplace_back(std::move(target), range);
    }
    context().post([this, intact, payload = pack.payload] { take(intact); });
    for (const auto& [target, range] : written)
      store_->arrivals().settle(*target, range, {&range, 1});
  }

  // A full disk ends the node, and not just the edge.
  bool write_or_fail(const std::shared_ptr<Target>& target, const Arrival& arrival) {
    std::unique_lock lock(mutex_);
    const auto noted = writing_.insert(writing_.end(), target->file().number);
    lock.unlock();
    bool written = false;
    try {
      written = write_piece(target, arrival);
    } catch (Error& error) {
      context().fail(std::move(error));
    }
    lock.lock();
    writing_.erase(noted);
    return written;
  }

  void take(const std::vector<Arrival>& pieces) {
    for (const Arrival& arrival : pieces) {
      if (arrival.piece.version == wire::kCatalogue) continue;
      bytes_received_ += arrival.data.size();
      if (!arrival.data.empty()) continue;
      const std::uint64_t size = piece_index().size_of(arrival.piece.version);
      bytes_in_zeros_ += transfer::range_of_piece(arrival.piece.index, size).length;
    }
    transfer::Pack whole = proxy_.take(pieces);
    if (!whole.extents.empty()) store_->arrivals().pack_arrived(std::move(whole));
  }

  void refuse(const std::string& parent, wire::Piece piece) {
    if (parent.empty()) {
      throw Error(Status::protocol, "data keeps arriving corrupted")
          .hint("check the memory of this node and of the source's host");
    }
    const wire::CopyOptions& options = context().job.copy;
    if (!options.update && !options.ignore_existing) {
      context().notify(
          Error(Status::ok, fmt::format("taking from the source what {} has wrong", parent))
              .because("its copy of a file differs from the source's")
              .hint("--verify names the files, and -c repairs them"));
    }
    fetcher_.ask_origin(piece);
  }

  void ask(wire::Edge edge, const wire::Ask& pieces) override {
    if (EdgeLanes* parent = find(edge)) parent->send(wire::encode(pieces));
  }
  void fetch(const wire::Fetch& pieces) override {
    context().channel.send(wire::Query::around(0, wire::encode(pieces)));
  }
  bool seek_sum(wire::Piece piece) override {
    fetcher_.seek_sum(piece);
    return true;
  }

  bool read(const transfer::SourceFile& file, std::uint64_t offset, ByteSpan into,
            Load& /*load*/) override {
    return reader().read_copy(file, store_->hidden_name(file.name), offset, into);
  }

  void loaded(EdgeLanes* child, const Load& load) override {
    if (child != nullptr && !load.unread.empty())
      child->send(wire::encode(wire::Lacking{load.unread}));
  }

  transfer::Fetcher fetcher_;
  transfer::SenderProxy proxy_;
  std::unique_ptr<Store> store_;
  bool was_ready_ = false;
  bool complete_ = false;
  std::uint64_t bytes_received_ = 0;
  std::uint64_t bytes_in_zeros_ = 0;
  std::size_t questions_ = 0;
  std::atomic<std::size_t> arriving_ = 0;  // packs that are being checked and stored
  std::mutex mutex_;
  std::list<wire::Number> writing_;  // the file of each write that is under way, the oldest first
};

}  // namespace

std::unique_ptr<Role> make_node_role(Context& context) {
  return std::make_unique<NodeRole>(context);
}

}  // namespace rdcp::engine
