#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "cpu/expert_layout.h"
#include "cpu/expert_ranking.h"
#include "cpu/expert_reader.h"
#include "program/expert_memory.h"

namespace cairn {

// Keeps the hottest experts in memory, and reads the others as a step needs them. A miss is kept
// only if it is hotter than what it would displace. Otherwise it passes through one of a few
// transit buffers, which lie outside the capacity. One thread at a time may call it.
class ExpertCache final : public ExpertMemory {
 public:
  struct Need {
    std::size_t expert = 0;
    std::size_t visits = 0;
  };

  // One op's use of the cache, with experts numbered by their places in `needs`. Reading starts at
  // once. The caller works through them in order, at most most_at_once() at a time.
  class Loan {
   public:
    Loan(ExpertCache& cache, const op::Experts& op, std::span<const Need> needs, std::size_t rows);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { cache_->end(); }

    const ExpertLayout& layout() const { return *layout_; }
    // The caller is done with those before `place`, so their buffers can take later ones.
    void advance_to(std::size_t place) { cache_->advance_to(place); }
    // Where the expert is, once it has arrived.
    const std::byte* address(std::size_t place) const;
    bool has_arrived(std::size_t place) const;
    // Throws kIo.
    void await(std::size_t place);

   private:
    ExpertCache* cache_;
    const ExpertLayout* layout_;
  };

  // There must be a layer. Throws like ExpertReader.
  ExpertCache(std::vector<ExpertLayout> layouts, std::size_t capacity_bytes,
              std::size_t compute_threads);

  // What it takes beyond its capacity.
  static std::size_t scratch_bytes(std::span<const ExpertLayout> layouts,
                                   std::size_t compute_threads);

  // The next as many are read meanwhile.
  std::size_t most_at_once() const { return transit_.size() / 2; }

  ExpertCounters counters() const override;
  void set_capacity(std::size_t bytes) noexcept override;

 private:
  enum class Source { kHit, kAdmitted, kTransit };
  struct Use {
    std::size_t id = 0;  // Among all layers' experts.
    Source source = Source::kHit;
    ExpertReader::Load load;
  };

  void begin(std::size_t layer, std::span<const Need> needs, std::size_t rows);
  void count_near_misses(const ExpertLayout& layout);
  bool admit(std::size_t id, std::size_t bytes);
  Buffer evict(std::size_t id);
  void advance_to(std::size_t place);
  void end() noexcept;

  const std::vector<ExpertLayout> layouts_;
  const std::vector<std::size_t> first_ids_;  // Of each layer, and then the count of all.
  ExpertRanking ranking_;
  std::vector<Buffer> kept_;  // By id; empty for those on disk.
  std::vector<Buffer> transit_;
  ExpertCounters counters_;

  // Of the current loan.
  std::vector<Use> uses_;
  std::size_t released_ = 0;  // Uses that the caller is done with.
  std::size_t started_ = 0;   // Uses that have their address.
  std::size_t transits_released_ = 0;
  std::size_t transits_started_ = 0;
  ExpertReader reader_;
};

}  // namespace cairn
