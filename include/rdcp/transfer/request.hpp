// What the user's source operands ask for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rdcp/base/spill.hpp"
#include "rdcp/transfer/filter.hpp"
#include "rdcp/wire/options.hpp"

namespace rdcp::transfer {

// A source path, cut by rsync's rules for a trailing slash and for -R.
struct Operand {
  explicit Operand(std::string_view path, bool relative = false);

  std::string directory;           // what the top of the transfer stands for
  std::vector<std::string> names;  // the way on from there: at most one, without -R
  bool contents = false;           // it ends in a slash or a dot
  bool names_top = false;          // `directory` itself is copied, with its attributes
};

// The Receiver's own account of what a Sender may list, and of where deletion is allowed.
class Request : Pinned {
  struct Branch;

 public:
  // What may be in one directory.
  struct Scope {
    bool whole = false;  // anything
    std::vector<const Branch*> branches;
  };

  // It takes its memory from where the sources have theirs.
  Request(const Strings& sources, bool expanded_by_sender, const wire::CopyOptions& options);

  Scope top() const { return {root_.whole, {&root_}}; }
  bool names_top() const { return names_top_; }
  // Empty if the name is not asked for. Otherwise its own scope, should it be a directory.
  std::optional<Scope> enter(const Scope& scope, const std::string& name) const;
  // The directory is on the way to a source, which exempts it from the filter.
  static bool is_implied(const Scope& scope);

 private:
  struct Branch {
    explicit Branch(std::pmr::memory_resource* memory) : names(memory), patterns(memory) {}

    bool whole = false;
    std::pmr::map<std::pmr::string, Branch, std::less<>> names;
    std::pmr::vector<const char*> patterns;  // those of the names that the Sender may have expanded
  };

  bool recursive_;
  bool names_top_ = false;
  Branch root_;
};

}  // namespace rdcp::transfer
