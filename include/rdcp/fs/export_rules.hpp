// What an export of rdcpd asks of the files in it. Like confinement, these rules hold for the whole
// process. They act where the file system is called, so no option of a client's can get past them.
#pragma once

#include <sys/types.h>

#include <functional>

#include "rdcp/base/error.hpp"
#include "rdcp/transfer/place.hpp"

namespace rdcp::fs {

enum class Alteration : std::uint8_t { stored, made_directory, set_attributes, deleted };

struct ExportRules {
  mode_t withheld_mode = 0;  // these bits are cleared in every mode that is copied
  bool add_only = false;     // no existing name may be removed, and no existing file changed
  // It is called on the thread that has made the alteration, with a path within the export.
  std::function<void(Alteration, const std::string& path)> witness;
};

// Call this before starting threads. Until then there are no rules.
void impose(ExportRules rules);
const ExportRules& export_rules();

void note_alteration(Alteration alteration, const transfer::Place& directory,
                     std::string_view name);
// Throws an Error without a path if the export is add-only.
void require_right_to_replace();

}  // namespace rdcp::fs
