#pragma once

#include <cmath>
#include <string>

#include "rdcp/base/basics.hpp"

namespace rdcp::sim {

// A source tree that takes no memory: all of it follows from the seed and the number of files.
//
// Directory 0 is the top, and directory D holds the directories 4D + 1 to 4D + 4. The last
// directory has a tenth of the files, and each of the others 64. File N is called "fN", and
// directory D "dD".
class SyntheticTree {
 public:
  SyntheticTree(std::uint64_t seed, std::uint64_t file_count) : files(file_count), seed_(seed) {}

  Range files_in(std::uint64_t directory) const {
    const std::uint64_t first = directory * kFilesEach;
    return {first, directory + 1 == directories ? files - first : kFilesEach};
  }
  Range directories_in(std::uint64_t directory) const {
    const std::uint64_t first = std::min(4 * directory + 1, directories);
    return {first, std::min<std::uint64_t>(4, directories - first)};
  }
  std::uint64_t directory_of(std::uint64_t file) const {
    return std::min(file / kFilesEach, directories - 1);
  }
  // Reads the number in the last name of a path.
  static std::uint64_t number_in(const std::string& path) {
    return path == "." ? 0 : std::stoull(path.substr(path.rfind('/') + 2));
  }

  // One file in a hundred is a hard link to its mirror image in the order of the files.
  std::uint64_t inode_of(std::uint64_t file) const {
    return is_linked(file) ? std::min(file, files - 1 - file) : file;
  }
  bool is_linked(std::uint64_t file) const { return std::min(file, files - 1 - file) % 100 == 1; }

  // Sizes are spread evenly over the powers of two from 256 bytes to 8 MiB. One file in 2,000 is 64
  // times as large as that, and 20 files have a fifth of all the data.
  std::uint64_t size_of(std::uint64_t file) const {
    const std::uint64_t inode = inode_of(file);
    if (inode % (files / 20) == 7) return files * 11'000;
    std::uint64_t mixed = (inode + seed_ * files + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 31U) * 0xbf58476d1ce4e5b9 >> 40U;
    const auto size =
        static_cast<std::uint64_t>(std::exp2(8 + 15 * static_cast<double>(mixed) / 0x1p24));
    return inode % 2000 == 3 ? 64 * size : size;
  }

  const std::uint64_t files;
  const std::uint64_t directories = files * 9 / 10 / kFilesEach + 1;

 private:
  static constexpr std::uint64_t kFilesEach = 64;

  std::uint64_t seed_;
};

}  // namespace rdcp::sim
