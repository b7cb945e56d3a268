// The names in one directory of the transfer, which several sources may contribute to.
#pragma once

#include <map>
#include <memory_resource>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/metadata.hpp"

namespace rdcp::fs {

// A source directory whose contents are wanted.
struct Contents {
  transfer::PlacePtr place;
  std::size_t operand = 0;
  dev_t device = 0;
  ino_t inode = 0;
  std::shared_ptr<const Contents> above;  // within its operand
};

// One reason to look at a name.
struct Occurrence {
  enum class Reason : std::uint8_t { found, named, named_with_slash, implied };
  Reason reason = Reason::found;
  transfer::PlacePtr holder;
  std::size_t operand = 0;
  std::shared_ptr<const Contents> found_in;
  bool no_directory = false;  // as the listing says, where it does
};

struct NameTable;
struct Name {
  std::pmr::vector<Occurrence> occurrences;
  std::shared_ptr<NameTable> below;
};
// What the operands name in one directory. Under -R these form a tree.
struct NameTable : std::pmr::map<std::pmr::string, Name> {
  using map::map;

  // Adds it, if it is not there.
  Name& operator[](std::string_view name);
};

// One directory is read as it is needed. A union must be read whole, to find the names in common.
class Listing final : public transfer::Cursor {
 public:
  struct Recipe {
    std::string prefix;  // its path in the transfer and a slash, if a filter or a shard needs them
    std::uint32_t depth = 0;
    std::vector<std::shared_ptr<const Contents>> contents;
    std::shared_ptr<const NameTable> named;
  };

  Listing(Recipe made_from, std::pmr::memory_resource* tables);

  // The next page of names. Sets all but `found` in the page.
  NameTable take(DirectoryCache& directories, const Progress& progress, transfer::Page& page);

  const Recipe recipe;

 private:
  bool streams() const { return recipe.contents.size() == 1 && !recipe.named; }
  bool has_selected() const { return recipe.named && selected_ != recipe.named->end(); }
  void read_name(DirectoryCache& directories);
  void take_name(NameTable& taken);

  std::mutex mutex_;
  bool whole_ = true;
  std::size_t next_ = 0;
  std::optional<NameStream> stream_;
  NameTable::const_iterator selected_;  // the next of the recipe's
  NameTable read_;
};

// For a look ahead. The walk will meet a refusal again and report it, but it may not meet a
// failure.
void throw_failures(const std::vector<Error>& problems);

// A failure to look at something that a listing had shown.
Error vanished_if_missing(Error error, std::string path);

}  // namespace rdcp::fs
