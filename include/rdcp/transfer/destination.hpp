// What the Receiver asks of the destination's file system, and is told of it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "rdcp/transfer/place.hpp"
#include "rdcp/wire/chunk.hpp"

namespace rdcp::transfer {

// What an entry's name held when it was examined.
struct Prior {
  bool exists = false;
  bool device = false;  // named by the user as the destination: written to, never replaced
  // The mode to end with where the source's is not kept: that of a file which is replaced, or of a
  // directory which had to be made writable.
  std::optional<std::uint32_t> mode;
};

// The result of examining one entry. All but regular files are made there and then.
struct Finding {
  enum class Outcome : std::uint8_t { unchanged, attributes, created, needed, ignored, failed };
  Outcome outcome = Outcome::unchanged;
  Prior prior;
  Error problem;  // if it failed or was ignored
};

// Where the top directory's entries go.
struct Prepared {
  PlacePtr top;
  Finding finding;
  std::string rename;  // if not empty, the one entry takes this name
  wire::Identity identity;
};

struct Examination {
  wire::Number first = 0;
  PlacePtr directory;
  bool empty = false;    // this run made the directory, so there is nothing to compare with
  bool by_user = false;  // the one entry has the name that the user gave
  std::vector<wire::Entry> entries;
};

// One attempt at a regular file.
struct IncomingFile {
  wire::Number number = 0;
  std::uint32_t attempt = 0;
  PlacePtr directory;
  wire::Entry entry;
  Prior prior;
};

// The checked payload of a chunk of small files.
struct Pack {
  std::vector<wire::Extent> extents;
  std::shared_ptr<const Bytes> payload;
};

struct PackedFile {
  IncomingFile file;
  ByteView data;  // within the pack's payload
};

struct Stored {
  wire::Number number = 0;
  std::optional<Error> problem;
};

struct FinishedDirectory {
  wire::Number number = 0;
  PlacePtr place;
  std::optional<wire::Attributes> attributes;
  std::optional<std::uint32_t> mode;  // as in Prior
};

}  // namespace rdcp::transfer
