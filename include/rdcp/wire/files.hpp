// Messages between the Sender and the Receiver.
//
//   Sender:    Begin, then Entries and Word
//   Receiver:  Ready, then Wants and Settled, and last Finished
#pragma once

#include "rdcp/wire/frame.hpp"

namespace rdcp::wire {

// Entries are numbered from 1 in the order that they are sent. 0 is the top directory.
using Number = std::uint64_t;
constexpr Number kTop = 0;

constexpr std::size_t kPageEntries = 128;
// Entries that may be sent and not yet settled.
constexpr std::size_t kEntryWindow = 16384;
constexpr std::size_t kMaxNameBytes = 255;
constexpr std::size_t kMaxTargetBytes = 4095;
constexpr std::uint32_t kMaxDepth = 4096;
constexpr std::uint64_t kMaxFileBytes = std::numeric_limits<std::int64_t>::max();

enum class Kind : std::uint8_t { file, directory, link, char_device, block_device, fifo, socket };

struct Timestamp {
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;

  bool operator==(const Timestamp&) const = default;
  void fields(auto& io) { io(seconds, nanoseconds); }
};

struct Attributes {
  std::uint32_t mode = 0;  // permission bits only
  Timestamp mtime;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::string user;  // empty where the number is to be used
  std::string group;

  void fields(auto& io) { io(mode, mtime, uid, gid, user, group); }
};

struct Entry {
  std::string name;
  Kind kind{};
  std::uint64_t size = 0;
  Attributes attributes;
  std::string target;        // of a link
  std::uint64_t device = 0;  // of a device: major << 32 | minor

  void fields(auto& io) { io(name, kind, size, attributes, target, device); }
};

// What the sources amount to, which decides whether DEST names a directory or the copy itself.
struct Begin {
  static constexpr Type kType = Type::begin;
  enum class Shape : std::uint8_t { nothing, one_file, one_empty_directory, many };
  Shape shape{};
  std::optional<Attributes> top;  // of the first source given with a trailing slash

  void fields(auto& io) { io(shape, top); }
};

// Recognises a directory from another process, even on another host that shares its file system.
struct Identity {
  std::string kernel;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  Timestamp birth;

  void fields(auto& io) { io(kernel, device, inode, birth); }
};

struct Ready {
  static constexpr Type kType = Type::ready;
  Identity destination;  // the walk leaves it out, or it would copy its own copies for ever

  void fields(auto& io) { io(destination); }
};

// One page of a directory. Every directory entry is followed by pages, the last of them marked.
struct Entries {
  static constexpr Type kType = Type::entries;
  Number directory = kTop;
  std::vector<Entry> entries;
  bool last = false;

  void fields(auto& io) { io(directory, entries, last); }
};

// Asks for data, and promises room for it. A file no longer than a chunk is answered with one
// extent in a pack, which also stands for the Sender's word. Any other want gets exactly one Word.
struct Want {
  Number file = 0;
  std::uint32_t attempt = 0;  // counts the versions of the source that were seen
  Range range;
  bool may_map = false;  // the destination can take this range through windows
  bool resend = false;   // the range arrived damaged: send it through the pool

  void fields(auto& io) { io(file, attempt, range, may_map, resend); }
};

struct Wants {
  static constexpr Type kType = Type::wants;
  std::vector<Want> wants;

  void fields(auto& io) { io(wants); }
};

// What the Sender found after its last read for a want.
struct Word {
  static constexpr Type kType = Type::word;
  enum class Says : std::uint8_t { held, changed, failed, vanished };
  Number file = 0;
  std::uint32_t attempt = 0;
  Says says{};
  std::uint64_t size = 0;  // these two describe the next attempt, after a change
  Attributes attributes;

  void fields(auto& io) { io(file, attempt, says, size, attributes); }
};

// The acknowledgement: each entry of these pages, named by their first numbers, is stored, skipped
// or reported.
struct Settled {
  static constexpr Type kType = Type::settled;
  std::vector<Number> pages;

  void fields(auto& io) { io(pages); }
};

// The final acknowledgement. Nothing else means success.
struct Finished {
  static constexpr Type kType = Type::finished;

  void fields(auto& /*io*/) {}
};

}  // namespace rdcp::wire
