#pragma once

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/metadata.hpp"

namespace rdcp::fs {

// Lists the sources, a page at a time. Any number of threads may call it, also on one cursor.
//
// Where several sources have a directory of the same name, it is listed once, as their union. As in
// rsync, a directory then takes precedence over anything else, and otherwise the first source does.
class Walker : Pinned {
 public:
  struct Start {
    wire::Begin begin;
    transfer::CursorPtr top;
    std::vector<Error> problems;
  };

  Walker(DirectoryCache& directories, Metadata& metadata, Progress progress)
      : directories_(directories), metadata_(metadata), progress_(std::move(progress)) {}

  Start start(const std::vector<std::string>& sources);
  transfer::Page list(transfer::Cursor& cursor, const wire::Identity& destination);

 private:
  class Listing;
  struct Name;

  void look_at(const Name& name, const Listing& listing, const wire::Identity& destination,
               transfer::Page& page);

  DirectoryCache& directories_;
  Metadata& metadata_;
  Progress progress_;
};

}  // namespace rdcp::fs
