// What an export of rdcpd asks of the files in it. Like confinement, these rules hold for the whole
// process. They act where the file system is called, so no option of a client's can get past them.
#pragma once

#include <sys/types.h>

#include <functional>

#include "rdcp/base/error.hpp"

namespace rdcp::fs {

enum class Alteration : std::uint8_t { stored, made_directory, set_attributes, deleted };

struct ExportRules {
  mode_t withheld_mode = 0;  // these bits are cleared in every mode that is copied or asked for
  bool add_only = false;     // no existing name may be removed, and no existing file changed
  // It is called on the thread that makes the alteration, with the entry's directory and name.
  std::function<void(Alteration, int directory, std::string_view name)> witness;
};

// Call this before starting threads. Until then there are no rules.
void impose(ExportRules rules);
const ExportRules& export_rules();

// A default ACL would outrank the umask, so the mode of each new entry goes through this.
inline mode_t less_withheld(mode_t mode) { return mode & ~export_rules().withheld_mode; }
void note_alteration(Alteration alteration, int directory, std::string_view name);
// Throws an Error without a path if the export is add-only.
void require_right_to_replace();

}  // namespace rdcp::fs
