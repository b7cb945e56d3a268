#include "relaying_role.hpp"

#include <cstring>

namespace rdcp::engine {

RelayingRole::RelayingRole(Context& context)
    : context_(context),
      reader_(context.directories, context.metadata, context.direct),
      piece_index_(context.tables.memory()),
      supplier_(*this, piece_index_) {}

void RelayingRole::receive(const wire::Frame& frame) {
  switch (frame.type) {
    case wire::Type::attach:
      return attach(wire::decode<wire::Attach>(frame));
    case wire::Type::detach:
      return detach(wire::decode<wire::Detach>(frame).edge);
    case wire::Type::on_edge:
      return hear(wire::decode<wire::OnEdge>(frame));
    case wire::Type::finished:
      released_ = true;
      return;
    default:
      throw wire::unexpected(frame);
  }
}

void RelayingRole::attach_parent(const wire::Attach& /*attach*/) {
  throw protocol_error("the origin has no parent");
}

void RelayingRole::attach(const wire::Attach& attach) {
  const wire::Edge edge = attach.edge;
  if (attach.tree >= wire::kTrees || edges_.contains(edge))
    throw protocol_error("an edge is unsound");
  if (edges_.size() == context_.environment.most_edges) {
    const Error refusal(Status::network, "the source serves no more nodes at once");
    return context_.channel.send(wire::encode(wire::Detach{edge, {refusal}}));
  }
  attach.sends ? supplier_.attach(edge) : attach_parent(attach);
  EdgeLanes::Events events{
      [this, edge](std::function<void()> event) {
        context_.post(
            [this, edge, event = std::move(event)] { guard(edge, [&](EdgeLanes&) { event(); }); });
      },
      [this, edge](const wire::LanePlan& plan) { supplier_.lanes_ready(edge, plan); },
      [this, parent = attach.parent](const transfer::Pack& pack) { arrive(parent, pack); },
      [this](wire::ChunkHeader header) {
        context_.post([this, header = std::move(header)] { damaged(header); });
      }};
  edges_[edge] = std::make_unique<EdgeLanes>(
      context_, attach, attach.sends ? context_.throttle : receiving_, std::move(events));
  guard(edge, [](EdgeLanes& lanes) { lanes.start(); });
}

void RelayingRole::detach(wire::Edge edge) {
  supplier_.detach(edge);
  edges_.erase(edge);
}

EdgeLanes* RelayingRole::find(wire::Edge edge) {
  const auto found = edges_.find(edge);
  return found != edges_.end() ? found->second.get() : nullptr;
}

void RelayingRole::guard(wire::Edge edge, const std::function<void(EdgeLanes&)>& step) {
  wire::Failure failure;
  try {
    if (EdgeLanes* lanes = find(edge)) step(*lanes);
    return;
  } catch (NoLanes& none) {
    failure = {Error(Status::network, "cannot set up lanes"), std::move(none.obstacles)};
  } catch (Error& error) {
    failure.error = std::move(error);
  }
  context_.channel.send(wire::encode(wire::Detach{edge, std::move(failure)}));
  detach(edge);
}

void RelayingRole::hear(wire::OnEdge message) {
  const wire::Edge edge = message.address;
  wire::Frame frame = std::move(message).open();
  guard(edge, [&](EdgeLanes& lanes) {
    if (frame.type > wire::Type::need_lanes) return lanes.lanes().receive(std::move(frame));
    lanes.attach().sends ? supplier_.hear(edge, wire::decode<wire::Ask>(frame))
                         : hear_parent(frame);
  });
}

void RelayingRole::advance() {
  supplier_.advance();
  for (auto edge = edges_.begin(); edge != edges_.end();) {
    guard((edge++)->first, [](EdgeLanes& lanes) { lanes.lanes().pump(); });
  }
}

void RelayingRole::watch(PollSet& set) {
  for (const auto& [edge, lanes] : edges_) lanes->lanes().watch(set);
}

void RelayingRole::beat() {
  for (const auto& [edge, lanes] : edges_) lanes->lanes().beat();
}

void RelayingRole::add_counts(wire::Heartbeat& heartbeat) {
  for (const auto& [edge, lanes] : edges_) {
    wire::Heartbeat counts;
    lanes->lanes().add_counts(counts);
    heartbeat.activity += counts.activity;
    if (!lanes->attach().sends || heartbeat.edges.size() == wire::kMaxListItems) continue;
    heartbeat.edges.push_back(
        {edge, std::move(counts.lane_bytes), counts.bytes_saved, supplier_.backlogged(edge)});
  }
}

void RelayingRole::pack(wire::Edge edge, std::vector<transfer::LocatedPiece> batch) {
  context_.in_pool(
      [this, batch = std::move(batch)] { return load(batch); },
      [this, edge](Load read) {
        EdgeLanes* child = find(edge);
        loaded(child, read);
        if (child == nullptr || read.pack.extents.empty()) {
          return supplier_.pack_gone(edge);
        }
        child->add({new fs::Reader::Pack(std::move(read.pack)), [this, edge](auto* gone) {
                      delete gone;
                      context_.post([this, edge] { supplier_.pack_gone(edge); });
                    }});
      });
}

RelayingRole::Load RelayingRole::load(const std::vector<transfer::LocatedPiece>& batch) {
  Load load;
  std::uint64_t bytes = 0;
  for (const transfer::LocatedPiece& located : batch) bytes += located.range.length;
  load.pack.payload.reserve(bytes);
  for (auto first = batch.begin(); first != batch.end();) {
    auto end = std::adjacent_find(first, batch.end(), [](const auto& a, const auto& b) {
      return a.piece.version == wire::kCatalogue ||
             b.piece != wire::Piece{a.piece.version, a.piece.index + 1};
    });
    if (end != batch.end()) ++end;
    load_run({first, end}, load);
    first = end;
  }
  return load;
}

// Pieces of one file that follow each other take one read. Those that are all zeros take no room.
void RelayingRole::load_run(std::span<const transfer::LocatedPiece> batch, Load& load) {
  const transfer::LocatedPiece& first = batch.front();
  Bytes& payload = load.pack.payload;
  const std::size_t start = payload.size();
  payload.resize(start + batch.back().range.end() - first.range.offset);
  const ByteSpan room = ByteSpan(payload).subspan(start);
  const auto is_zeros = [](const transfer::LocatedPiece& located) {
    return located.sum == wire::kAllZeros;
  };
  bool was_read = true;
  if (first.piece.version == wire::kCatalogue) {
    std::ranges::copy(first.block, room.begin());
  } else if (!std::ranges::all_of(batch, is_zeros)) {
    context_.pool.working_on(first.file.directory, first.file.name);
    was_read = read(first.file, first.range.offset, room, load);
  }

  std::size_t used = 0;
  for (const transfer::LocatedPiece& located : batch) {
    if (!was_read) {
      load.unread.push_back(located.piece);
      continue;
    }
    ByteView data = room.subspan(located.range.offset - first.range.offset, located.range.length);
    const wire::Sha256 sum = located.sum ? *located.sum : transfer::sum_of_piece(data);
    if (sum == wire::kAllZeros) data = {};
    if (!data.empty() && data.data() != &room[used]) {
      std::memmove(&room[used], data.data(), data.size());
    }
    used += data.size();
    load.pack.extents.push_back(located.piece.extent({located.range.offset, data.size()}));
    load.pack.sums.push_back(sum);
  }
  payload.resize(start + used);
}

}  // namespace rdcp::engine
