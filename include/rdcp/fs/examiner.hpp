#pragma once

#include "rdcp/fs/durability.hpp"
#include "rdcp/fs/remover.hpp"

namespace rdcp::fs {

// Compares entries with what the destination has, by rsync's rules, and does at once whatever needs
// no data: directories, links, devices and attributes. Any thread may call it. An error that costs
// one entry is returned; one that should stop the transfer is thrown.
class Examiner : Pinned {
 public:
  Examiner(DirectoryCache& directories, Metadata& metadata, HiddenNames& hidden, SourceGuard& guard,
           Remover& remover, Durability& durability)
      : directories_(directories),
        metadata_(metadata),
        hidden_(hidden),
        guard_(guard),
        remover_(remover),
        durability_(durability) {}

  // The directory in a gather's DEST that this copy goes into. It throws an Error without a path
  // if DEST is unusable.
  std::string gathered_path(const std::string& destination) const;
  // Decides whether `path` is the directory to copy into or the name of the copy.
  transfer::Prepared prepare(const std::string& path, const wire::Begin& begin);
  transfer::Finding examine(const transfer::Examination& page, const transfer::Incoming& item);

  // For the first walk of --delete-before: these change nothing, and find only the directories that
  // are there already.
  transfer::Prepared survey(const std::string& path, const wire::Begin& begin);
  transfer::Finding survey(const transfer::Examination& page, const transfer::Incoming& item);

 private:
  struct Spot;
  enum class Match : std::uint8_t { no, yes, unknown };

  Spot spot_of(const transfer::Examination& page, const transfer::Incoming& item);
  bool is_left(const Spot& spot) const;
  bool is_kept(const Spot& spot) const;
  Match matches(const Spot& spot, const transfer::PlacePtr& place, Node node, const Stat& status);
  wire::Differences differences(const Spot& spot, Node node, const Stat& status, bool written);
  transfer::Finding examine_content(const Spot& spot);
  std::optional<transfer::Finding> use_bases(const Spot& spot, transfer::Finding& otherwise);
  transfer::Finding link_to_leader(const Spot& spot, transfer::Finding finding);
  transfer::Finding examine_directory(const Spot& spot);
  void protect(const Spot& spot);
  bool shares_an_inode_in_place(const Spot& spot) const;
  void sync_if_recent(Node node, const Stat& status);
  bool may_change_attributes(const Spot& spot);
  bool may_share(const Spot& spot, bool writes);
  void enter_once(Node directory);
  void make_link(const Spot& spot, Node to);
  void make_special(const Spot& spot);
  void settle_inheritance(Node directory, const wire::Attributes& attributes);
  void put_in_place(const Spot& spot, const std::string& hidden_name);

  transfer::Finding enter(Node node, const Stat& status,
                          const std::optional<wire::Attributes>& attributes);
  transfer::Finding make_directory(Node node, const transfer::Place& parent, mode_t mode,
                                   const std::optional<wire::Attributes>& attributes);
  transfer::Finding make_top(const std::string& path, const wire::Begin& begin);
  void make_path(const std::string& path);
  void find_bases(transfer::Prepared& prepared) const;

  DirectoryCache& directories_;
  Metadata& metadata_;
  const wire::CopyOptions& options_ = metadata_.options();
  HiddenNames& hidden_;
  SourceGuard& guard_;
  Remover& remover_;
  Durability& durability_;

  std::mutex mutex_;
  // With --inplace: the old files with several names that have been met, and whether one of those
  // names writes to it.
  std::pmr::map<std::pair<dev_t, ino_t>, bool> shared_files_{hidden_.tables()};
  std::pmr::set<std::pair<dev_t, ino_t>> entered_{hidden_.tables()};  // in a move with -K
};

}  // namespace rdcp::fs
