// What the user's source operands ask for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rdcp/base/spill.hpp"
#include "rdcp/transfer/filter.hpp"
#include "rdcp/wire/options.hpp"

namespace rdcp::transfer {

// A source path, split by rsync's rules for a trailing slash and for -R.
struct Operand {
  explicit Operand(std::string_view path, bool relative = false);

  std::string directory;           // the directory that is the top of the transfer
  std::vector<std::string> names;  // the components below it: at most one, without -R
  bool contents = false;           // the path ends in a slash or a dot
  bool names_top = false;          // `directory` itself is copied, with its attributes
};

// The Receiver's own account of what a Sender may list, and of where deletion is allowed.
class Request : NonCopyable {
  struct Branch;

 public:
  // The names that the Sender may list in one directory.
  struct Scope {
    bool whole = false;  // any name is allowed
    std::vector<const Branch*> branches;
  };

  // The Request allocates from the memory resource of `sources`.
  Request(const Strings& sources, bool expanded_by_sender, const wire::CopyOptions& options);

  Scope top() const { return {root_.whole, {&root_}}; }
  bool names_top() const { return names_top_; }
  // Returns nothing if `name` was not asked for; otherwise the scope inside it, if a directory.
  std::optional<Scope> enter(const Scope& scope, const std::string& name) const;
  // True if the directory lies on the path to a source, which exempts it from the filter.
  static bool is_implied(const Scope& scope);

 private:
  struct Branch {
    explicit Branch(std::pmr::memory_resource* memory) : names(memory), patterns(memory) {}

    bool whole = false;
    std::pmr::map<std::pmr::string, Branch, std::less<>> names;
    std::pmr::vector<const char*> patterns;  // the keys of `names` that the Sender may expand
  };

  bool recursive_;
  bool names_top_ = false;
  Branch root_;
};

}  // namespace rdcp::transfer
