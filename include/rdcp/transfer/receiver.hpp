#pragma once

#include <map>

#include "rdcp/transfer/intake.hpp"
#include "rdcp/transfer/rules.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::transfer {

// Checks what the Sender lists, has it compared with the destination, and acknowledges it when it
// is stored. It makes no system call: events come in by its methods and those of its Intake, and
// advance() turns them into Actions. It belongs to one thread.
//
//   waiting ─Begin─► preparing ─prepared─► working ─the top directory is finished─► finished
//
// A directory is finished, and gets its mode and times, once everything beneath it is. So only the
// directories with work under way are remembered.
class Receiver : Pinned {
 public:
  class Actions : public Intake::Actions {
   public:
    // Finds or makes the destination. Answered by prepared().
    virtual void prepare(wire::Begin begin) = 0;
    // Answered by examined().
    virtual void examine(std::shared_ptr<const Examination> page) = 0;
    // Answered by directory_finished().
    virtual void finish_directory(FinishedDirectory directory) = 0;
    // At most once, and only if there is data to move. Answered by Intake::lanes_ready().
    virtual void need_lanes(bool small) = 0;
    virtual void report_change(wire::Change change) = 0;

   protected:
    ~Actions() = default;
  };

  struct Settings {
    wire::CopyOptions options;
    bool report_changes = false;
    Intake::Limits limits;
  };

  // Below this, setting up lanes takes longer than the tunnel does.
  static constexpr std::uint64_t kSmallJobBytes = 1'000'000;

  Receiver(Actions& actions, Request request, Settings settings);

  void receive(const wire::Frame& frame);
  void prepared(Prepared destination);
  void examined(const Examination& page, const std::vector<Finding>& findings);
  void directory_finished(const Stored& directory);
  Intake& intake() { return intake_; }
  void advance();

  const wire::FileTally& tally() const { return tally_; }
  bool finished() const { return stage_ == Stage::finished; }

 private:
  enum class Stage { waiting, preparing, working, finished };

  struct Directory {
    enum class State : std::uint8_t { unexamined, created, existing, failed };
    State state = State::unexamined;
    wire::Number parent = wire::kTop;
    std::uint32_t depth = 0;
    PlacePtr place;
    std::optional<wire::Attributes> attributes;
    std::optional<std::uint32_t> mode;
    bool listed = false;
    bool touched = false;        // it needs its attributes set, or has had its mtime disturbed
    std::size_t unfinished = 1;  // its listing and its entries
    std::vector<Examination> waiting;
  };

  struct OpenPage {
    wire::Number directory = wire::kTop;
    std::size_t entries = 0;
    std::size_t unfinished = 0;
  };

  void begin(const wire::Begin& begin);
  void take_entries(wire::Entries message);
  void check_top_entry(wire::Entry& entry);
  void add_directory(wire::Number number, wire::Number parent, const wire::Entry& entry);
  void open_directory(wire::Number number, const Finding& finding);
  void examine_waiting_pages();
  void apply(const Examination& page, std::size_t index, const Finding& finding);
  void file_ended(const IncomingFile& file, bool stored);
  void note_change(const Place& directory, const wire::Entry& entry, wire::Change::Action action);
  std::map<wire::Number, OpenPage>::iterator page_of(wire::Number entry);
  void settle(wire::Number entry);
  void release(wire::Number directory);
  void decide_on_lanes();

  Actions& actions_;
  Request request_;
  Settings settings_;
  Intake intake_;
  Stage stage_ = Stage::waiting;
  wire::Begin::Shape shape_{};
  std::string rename_;
  std::string renamed_from_;

  wire::Number next_number_ = wire::kTop + 1;
  std::unordered_map<wire::Number, Directory> directories_;
  std::vector<wire::Number> to_examine_;  // directories that may have pages waiting
  std::size_t unlisted_directories_ = 1;
  std::map<wire::Number, OpenPage> pages_;
  std::size_t unexamined_pages_ = 0;
  std::size_t unsettled_ = 0;
  wire::Settled settled_;

  bool lanes_asked_ = false;
  wire::FileTally tally_;
};

}  // namespace rdcp::transfer
