#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <string_view>

namespace cairn {

// What can be made to fail, and how.
enum class Call {
  kHeap,        // operator new throws.
  kPage,        // The system refuses a page, a recurrent state or a back end's scratch memory.
  kCheckpoint,  // Step::checkpoint finds no memory.
  kOpen,        // No descriptor is left.
  kLock,        // The file system has no lock to give.
  kWrite,       // The disk is full.
  kFsync,
  kRename,     // Or the link before it.
  kRead,       // Of a state file or a slot file.
  kShortRead,  // That file has shrunk since it was opened.
  kReadAt,     // Of an expert, of a row of the model's embedding, or of the disk tier's stamp.
};

std::string_view name_of(Call call);

// While it lives, the `nth` call of one kind fails, counting from 1 over all threads. If it
// `lasts`, so do those that follow. The thread that built it is spared, except in throws().
class Fault {
 public:
  static constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max();

  explicit Fault(Call call, std::size_t nth = kNever, bool lasts = false);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  Call call() const { return call_; }
  bool lasts() const { return lasts_; }
  // Whether it only counts.
  bool is_harmless() const { return nth_ == kNever; }
  std::size_t calls() const;
  bool has_struck() const { return calls() >= nth_; }
  void end() const;
  void end_if_struck() const;

  // Exposes `work`, and returns whether it threw Error or std::bad_alloc.
  bool throws(const std::function<void()>& work) const;
  // Exposes `work`. If it throws, ends the fault, calls `after_failure` and runs `work` again.
  void retrying(const std::function<void()>& work,
                const std::function<void()>& after_failure = {}) const;

  // For failing_calls.cc: counts a call, and says whether it is to fail.
  static bool strikes(Call call);

 private:
  Call call_;
  std::size_t nth_;
  bool lasts_;
};

// Runs `scenario` to count its calls, and then twice for each: with a fault that lasts and one that
// does not. Beyond `most_places` it tries an even sample, unless CAIRN_EVERY_FAULT is set. No run
// may leave a descriptor open.
void try_each_fault(Call call, const std::function<void(const Fault&)>& scenario,
                    std::size_t most_places = Fault::kNever);

}  // namespace cairn
