#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "chat/output/output_format.h"
#include "chat/output/unread.h"

namespace cairn {

// Reads what may be one call. Until it knows the tool's name it sends nothing, and can still hand
// all that it took back as plain text. From then on its events end with a kCallEnd.
class CallReader {
 public:
  virtual ~CallReader() = default;

  // Takes what it can. Returns whether it is done, which it is by the end of the output.
  bool read(Unread& unread, OutputEvents& events);

  bool has_started() const { return has_started_; }
  // Once it is done: what it took that proved to be no part of a call.
  const std::string& leftover() const { return held_; }

 protected:
  enum class Step { kAgain, kWait, kDone };

  // `opening` is the tag that was taken before this reader began, if any.
  CallReader(const OutputFormat& format, std::string_view opening)
      : format_(&format), held_(opening), is_tagged_(!opening.empty()) {}

  // Null for a name that is no tool's.
  const ToolDefinition* find_tool(std::string_view name) const;
  // Without a tag before it, only a tool's name tells a call from an answer that looks like one.
  bool may_call(std::string_view name) const;
  bool is_tagged() const { return is_tagged_; }
  Unread& unread() const { return *unread_; }

  void hold(std::string_view text) { held_ += text; }
  // What is held belongs to the call, if there is one yet.
  void settle();
  // Holds blanks, and then the first of `tags` that comes next, which it returns; or else "".
  std::string_view accept(std::initializer_list<std::string_view> tags);
  // After `accept` found none of them: waits if one may yet come, or else gives up.
  Step missing() { return is_starved_ ? starved() : give_up(); }
  // The text has left the form. This ends the call, if there is one.
  Step give_up();
  // When the text has run out: waits for more, or ends the call if none will come.
  Step starved();
  bool is_starved() const { return is_starved_; }

  void start_call(std::string_view name);
  void add_arguments(std::string_view text);
  void end_call(CallStatus status);

 private:
  virtual Step step() = 0;
  // Ends a started call that the output leaves, or breaks, before its end.
  virtual void end_early(bool was_cut_off) = 0;

  const OutputFormat* format_;
  Unread* unread_ = nullptr;  // These two only during `read`.
  OutputEvents* events_ = nullptr;
  std::string held_;
  std::string arguments_;
  bool is_tagged_;
  bool is_starved_ = false;  // The last `accept` ran out of text inside a tag.
  bool has_started_ = false;
  bool has_ended_ = false;
};

// All borrow `format`.
std::unique_ptr<CallReader> make_json_call_reader(const OutputFormat& format,
                                                  std::string_view opening);
std::unique_ptr<CallReader> make_xml_call_reader(const OutputFormat& format,
                                                 std::string_view opening);
std::unique_ptr<CallReader> make_gemma_call_reader(const OutputFormat& format,
                                                   std::string_view opening);

}  // namespace cairn
