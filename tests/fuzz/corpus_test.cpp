#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "targets.hpp"

namespace rdcp::fuzz {
namespace {

TEST(Corpus, IsTakenOrRefusedWholeAndCutShortAnywhere) {
  for (const auto& [name, target] : targets()) {
    std::size_t taken = 0;
    for (const auto& file : std::filesystem::directory_iterator(RDCP_CORPUS "/" + name)) {
      std::ifstream stream(file.path(), std::ios::binary);
      const Bytes input{std::istreambuf_iterator<char>(stream), {}};
      taken += run(target, input) ? 1 : 0;
      for (std::size_t size = 0; size < input.size(); ++size) run(target, {input.data(), size});
    }
    EXPECT_GE(taken, 3U) << "the corpus of " << name << " no longer gets past the first checks";
  }
}

}  // namespace
}  // namespace rdcp::fuzz
