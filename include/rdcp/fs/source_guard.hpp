#pragma once

#include "rdcp/fs/hidden_names.hpp"
#include "rdcp/fs/status.hpp"

namespace rdcp::fs {

// The one rule against a copy that destroys its own input: nothing that is a source of this copy is
// replaced, deleted or written to. All code that would do so to an old entry asks here first.
//
// A source may lie in the destination by any path, also on a file system that two hosts share. Only
// inode numbers are the same there, and other file systems use them too. So where a directory has a
// source's number, a marker is made in it, and the sending end looks for that in its source.
//
// Any thread may call it. It throws an Error without a path.
class SourceGuard : Pinned {
 public:
  // Waits for the sending end's answer.
  using Ask = std::function<wire::SourceAnswer(wire::SourceQuery)>;

  SourceGuard(DirectoryCache& directories, const wire::CopyOptions& options,
              const HiddenNames& hidden, Ask ask)
      : directories_(directories), options_(options), hidden_(hidden), ask_(std::move(ask)) {}

  // Call it before the others.
  void expect(wire::InodeFilter sources) { sources_ = std::move(sources); }

  // These throw if it is a source. `harm` is the message's operation, such as "not replacing".
  void protect_directory(const transfer::PlacePtr& directory, const char* harm);
  void protect(const transfer::Location& entry, const char* harm);
  // For a file with several names: one of them is a source, or may be.
  bool is_name_of_a_source(int directory, const Stat& file);

 private:
  using Overlap = wire::SourceAnswer::Relation;

  Overlap overlap_of(const transfer::PlacePtr& directory);
  Overlap classify(int directory, bool may_mark);
  Overlap prove_by_marker(int directory, const wire::Identity& identity);
  bool lies_in_a_source(const transfer::PlacePtr& link);
  Overlap ask(wire::SourceQuery::About about, wire::Identity identity, std::string name = "");

  DirectoryCache& directories_;
  const wire::CopyOptions& options_;
  const HiddenNames& hidden_;
  Ask ask_;
  wire::InodeFilter sources_;
  std::mutex marking_;
};

}  // namespace rdcp::fs
