// What the receiving lanes and the file pool would do.
#include "world.hpp"

namespace rdcp::sim {
namespace {

using transfer::IncomingFile;
using Outcome = transfer::Finding::Outcome;

std::string path_of(const IncomingFile& file) {
  return relative_path(*file.directory, file.entry.name);
}

Error failure(const std::string& path) { return Error(Status::partial, "cannot create").on(path); }

// Making a name disturbs the time of its directory, which must be there already.
void touch_parent(Tree& tree, const std::string& path) {
  const std::string parent = parent_of(path);
  if (parent.empty()) return;
  World::require(tree.contains(parent), path + " came before its directory");
  tree[parent].version = 0;
}

}  // namespace

World::DestinationEnd::DestinationEnd(World& world, transfer::Sender& sender)
    : world_(world),
      sender_(sender),
      limits_{1 + world.below(3), 1 + world.below(8), world.below(64)},
      receiver(*this, transfer::Request({"source/"}, false),
               {.options = {.recursive = true, .times = true}, .limits = limits_}) {}

void World::DestinationEnd::prepare(wire::Begin /*begin*/) {
  world_.later([this] { receiver.prepared({transfer::make_place(nullptr, ".")}); });
}

void World::DestinationEnd::need_lanes(bool /*small*/) {
  world_.later([this] { sender_.lanes_ready(kChunkBytes); });
  world_.later([this] { receiver.intake().lanes_ready(kChunkBytes); });
}

void World::DestinationEnd::examine(std::shared_ptr<const transfer::Examination> page) {
  world_.later([=, this] {
    std::vector<transfer::Finding> findings;
    for (const wire::Entry& entry : page->entries) {
      const std::string path = relative_path(*page->directory, entry.name);
      const auto old = world_.destination.find(path);
      if (world_.fault(40)) {
        findings.push_back({.outcome = Outcome::failed, .problem = failure(path)});
      } else if (entry.kind == wire::Kind::directory) {
        touch_parent(world_.destination, path);
        world_.destination[path] = {true};
        findings.push_back({Outcome::created});
      } else {
        const bool same = old != world_.destination.end() &&
                          old->second.version == entry.attributes.mtime.seconds;
        findings.push_back({same ? Outcome::unchanged : Outcome::needed});
      }
    }
    world_.later([=, this] { receiver.examined(*page, findings); });
  });
}

void World::DestinationEnd::finish_directory(transfer::FinishedDirectory directory) {
  world_.later([=, this] {
    world_.destination.at(relative_path(*directory.place, "")).version =
        directory.attributes.value().mtime.seconds;
    world_.later([=, this] { receiver.directory_finished({directory.number, {}}); });
  });
}

transfer::Stored World::DestinationEnd::put(const IncomingFile& file, std::string_view content) {
  touch_parent(world_.destination, path_of(file));
  if (world_.fault(40)) return {file.number, failure(path_of(file))};
  world_.commit(path_of(file), {false, std::string(content), file.entry.attributes.mtime.seconds});
  return {file.number, {}};
}

void World::DestinationEnd::store(std::vector<transfer::PackedFile> files,
                                  std::shared_ptr<const Bytes> payload) {
  world_.later([=, this] {
    std::vector<transfer::Stored> results;
    results.reserve(files.size());
    for (const auto& packed : files) results.push_back(put(packed.file, as_text(packed.data)));
    world_.later([=, this] { receiver.intake().pack_stored(results, payload->size()); });
  });
}

void World::DestinationEnd::open(IncomingFile file) {
  world_.later([=, this] {
    transfer::Stored result{file.number, {}};
    if (world_.fault(40)) {
      result.problem = failure(path_of(file));
    } else {
      touch_parent(world_.destination, path_of(file));
      partials_[file.number] = std::make_shared<Partial>(
          Partial{file, transfer::Claims(file.entry.size), std::string(file.entry.size, '?')});
      require(partials_.size() <= limits_.open_files, "too many files are open");
    }
    world_.later([=, this] { receiver.intake().opened(result, false); });
  });
}

void World::DestinationEnd::commit(wire::Number file) {
  world_.later([this, partial = partials_.extract(file).mapped()] {
    require(partial->writes == 0, "a file was committed with a write outstanding");
    world_.later([this, result = put(partial->file, partial->content)] {
      receiver.intake().committed(result);
    });
  });
}

void World::DestinationEnd::discard(wire::Number file) {
  world_.later([this, partial = partials_.extract(file).mapped()] {
    touch_parent(world_.destination, path_of(partial->file));
    world_.later([this, partial] { receiver.intake().discarded(partial->file.number); });
  });
}

void World::DestinationEnd::arrive(const wire::ChunkHeader& header, const std::string& payload,
                                   bool intact) {
  if (!intact) return receiver.intake().damaged(header);
  if (header.holds == wire::ChunkHeader::Holds::pack) {
    return receiver.intake().pack_arrived(
        {header.extents, std::make_shared<const Bytes>(payload.begin(), payload.end())});
  }
  const wire::Extent extent = header.extents.front();
  const auto found = partials_.find(extent.file);
  if (found == partials_.end() || found->second->file.attempt != extent.attempt) return;
  const std::shared_ptr<Partial> partial = found->second;
  if (!partial->claims.claim(extent.range)) return;
  ++partial->writes;
  world_.later([=, this] {
    --partial->writes;
    partial->content.replace(extent.range.offset, payload.size(), payload);
    if (!partial->claims.store(extent.range)) return;
    world_.later([=, this] { receiver.intake().filled(extent.file, extent.attempt); });
  });
}

}  // namespace rdcp::sim
