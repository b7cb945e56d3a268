#pragma once

#include <string>

namespace rdcp {

// One of the host's shared libraries, which rdcp can do without. It is never unloaded.
class Library {
 public:
  // These throw an Error that has only a cause.
  explicit Library(const char* soname);
  void* find(const char* symbol, const char* version = nullptr) const;

 private:
  void* handle_;
};

}  // namespace rdcp
