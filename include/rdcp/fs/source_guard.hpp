#pragma once

#include "rdcp/fs/hidden_names.hpp"
#include "rdcp/fs/status.hpp"

namespace rdcp::fs {

// Keeps a copy from destroying its own input: no source of this copy is replaced, deleted or
// written to. All code that would do so to an existing entry asks this class first.
//
// A source may lie in the destination by any path, even on a file system that two hosts share. The
// hosts then agree only on inode numbers, which other file systems use too. So if a directory has a
// source's inode number, the guard creates a marker in it for the sending end to look for.
//
// Any thread may call it. It throws an Error without a path.
class SourceGuard : NonCopyable {
 public:
  // Waits for the sending end's answer.
  using Ask = std::function<wire::SourceAnswer(wire::SourceQuery)>;

  SourceGuard(DirectoryCache& directories, const wire::CopyOptions& options,
              const HiddenNames& hidden, Ask ask)
      : directories_(directories), options_(options), hidden_(hidden), ask_(std::move(ask)) {}

  // Call this before any other method.
  void expect(wire::InodeFilter sources) { sources_ = std::move(sources); }

  // These throw if the entry is a source. `harm` is the Error's operation, such as "not replacing".
  void protect_directory(const transfer::PlacePtr& directory, const char* harm);
  void protect(const transfer::Location& entry, const char* harm);
  // True if any name of this hard-linked file is, or may be, a source.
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
