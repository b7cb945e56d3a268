#pragma once

#include <map>

#include "rdcp/fs/hidden_names.hpp"

namespace rdcp::fs {

// Protects copies while their sources are being removed. Each copy gets a hidden hard link, its
// pin, from which it is restored if something removes it meanwhile. A move in the opposite
// direction may do that, having mistaken the source for its own copy.
//
// Each of two such moves checks its copy after it has removed its source, so at least one of them
// sees the loss. That needs no lock, and no fresh attributes. Any thread may call it.
class Pins : NonCopyable {
 public:
  using Report = std::function<void(Error)>;

  Pins(DirectoryCache& directories, const HiddenNames& hidden)
      : directories_(directories), hidden_(hidden) {}
  ~Pins();

  // A copy that is missing, or whose file system fails, is reported and left out of the result.
  transfer::Secured pin(const transfer::Removal& page, const Progress& progress,
                        const Report& report);
  void unpin(wire::Number page, const Progress& progress, const Report& report);

 private:
  struct Pin {
    std::string name;  // empty for a marker, which stands for no copy
    std::string hidden_name;
  };
  struct Page {
    transfer::PlacePtr directory;
    std::vector<Pin> pins;
  };

  std::optional<Pin> pin_one(int directory, const std::string& name) const;
  void release(const Page& page, const Progress& progress, const Report& report);

  DirectoryCache& directories_;
  const HiddenNames& hidden_;
  std::mutex mutex_;
  std::map<wire::Number, Page> pages_;
};

}  // namespace rdcp::fs
