#pragma once

#include "rdcp/fs/destination.hpp"

namespace rdcp::cli {

// The file of --manifest, in the format of sha256sum. Like any copy, it keeps its old content until
// the new is complete.
class Manifest : Pinned {
 public:
  // These throw an Error with the manifest's path.
  // `destination` is the copy's, if that is on this host.
  Manifest(std::string path, const std::string& destination);
  void add(const std::vector<wire::FileSum>& sums);
  void commit();

 private:
  void open();
  void on_file(const std::function<void()>& step) const;

  std::string path_;
  fs::DirectoryCache directories_{1};
  fs::Metadata metadata_{{}};
  fs::HiddenNames hidden_{directories_, metadata_.options()};
  std::optional<fs::PartialFile> file_;
  Fd stream_;  // in place of the file, where the path names an open descriptor
};

}  // namespace rdcp::cli
