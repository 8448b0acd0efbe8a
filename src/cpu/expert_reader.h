#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/buffer.h"
#include "base/direct_file.h"
#include "cpu/expert_layout.h"

namespace cairn {

// Reads experts and repacks them, on threads of its own and in the order that they are asked for.
// One thread at a time may call it. Only its constructor allocates.
class ExpertReader {
 public:
  // One expert on its way to `destination`. Both must stay in place until finish().
  struct Load {
    const ExpertLayout* layout = nullptr;
    std::size_t expert = 0;
    std::byte* destination = nullptr;
    // The reader's own until then.
    std::size_t started_pieces = 0;
    std::size_t read_pieces = 0;
    std::exception_ptr failure = nullptr;

    bool is_whole() const { return read_pieces == layout->pieces.size(); }
  };

  // `layouts` must outlive it. Throws kIo and kOutOfMemory.
  ExpertReader(std::span<const ExpertLayout> layouts, std::size_t compute_threads);
  ExpertReader(const ExpertReader&) = delete;
  ExpertReader& operator=(const ExpertReader&) = delete;

  static std::size_t scratch_bytes(std::span<const ExpertLayout> layouts,
                                   std::size_t compute_threads);

  // At most one layer's experts between two calls of finish().
  void start(Load& load);
  bool has_arrived(const Load& load) const;
  // Throws what reading it did.
  void await(const Load& load);
  // Gives up the pieces that have not started, and waits for the others.
  void finish() noexcept;

  bool reads_directly() const;
  // These two may be called only after finish().
  std::size_t read_bytes() const { return read_bytes_; }
  double busy_seconds() const { return busy_.count(); }

 private:
  using Clock = std::chrono::steady_clock;

  void serve(const std::stop_token& stop, const Buffer& staging);
  void read(const Load& load, const ExpertLayout::Piece& piece, const Buffer& staging) const;

  std::map<const MappedFile*, DirectFile> files_;
  std::vector<Buffer> staging_;  // For each thread.

  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_progress_;
  std::vector<Load*> queue_;
  std::size_t next_ = 0;     // The first in the queue with a piece to start.
  std::size_t running_ = 0;  // Pieces.
  std::size_t read_bytes_ = 0;
  Clock::time_point busy_since_;
  std::chrono::duration<double> busy_{0};
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace cairn
