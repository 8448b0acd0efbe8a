#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "cpu/expert_cache.h"
#include "cpu/packed_weights.h"
#include "cpu/workspace.h"
#include "program/program.h"

namespace cairn {

// Runs op::Experts. A visit is one row's use of one expert. Visits are grouped by expert, so that
// its weights are read once a step, and experts run in waves that fit the scratch. A row's results
// are added in the order of its experts' indices, whatever other rows there are.
class ExpertRunner {
 public:
  // The program's experts are in `cache`, or in `weights` if that is null. Both must outlive it.
  ExpertRunner(const Program& program, const PackedWeights& weights, ExpertCache* cache,
               Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  void reserve(std::size_t rows);
  // The op's output must be another value than its input. Throws kIo if experts are streamed.
  void run(const op::Experts& op);

 private:
  struct Visit {
    std::uint32_t expert;
    std::uint32_t row;
    float weight;
  };
  // One expert's visits, which are places `first` onwards in its wave.
  struct Group {
    std::size_t expert;
    std::span<const Visit> visits;
    std::size_t first;
    std::array<const std::byte*, kExpertMatrices> weights = {};  // By Role.
  };
  using Wave = std::span<const Group>;
  // As expert_tensors() orders them.
  enum Role { kGate, kUp, kDown };
  // Each buffer that is an operand comes in one form for each InputFormat.
  enum Part {
    kChosen,
    kGrouped,
    kRounded,
    kInputs = kRounded + kInputFormats,
    kHidden = kInputs + kInputFormats,
    kParts = kHidden + kInputFormats
  };
  struct Sizes {
    std::array<std::size_t, kParts> parts = {};
    std::size_t matmul = 0;  // For each thread, as is `products`.
    std::size_t products = 0;
  };

  static Sizes sizes(const Program& program, std::size_t rows);

  void choose(const op::Experts& op);
  void group(const op::Experts& op);
  void round_input(Value input, InputFormat format);
  void gather(Value input, InputFormat format, Wave wave);
  void find_resident(const op::Experts& op);
  void compute_hidden(const op::Experts& op, Wave wave);
  void compute_hidden_on_arrival(const op::Experts& op, std::span<Group> wave,
                                 ExpertCache::Loan& loan);
  void round_hidden(std::size_t width, InputFormat format, Wave wave);
  void add_results(const op::Experts& op, Wave wave);
  // Leaves the tile's products in one of the thread's two outputs, and returns that.
  float* multiply(Role role, std::size_t tile, Part operand, const Group& group, std::size_t thread,
                  std::size_t output);
  // Calls body(group, index) for each visit of the wave.
  template <class Body>
  void for_each_visit(Wave wave, const Body& body);

  float* floats(Part part, std::size_t width, const Group& group) const;
  InputChunk* chunks(Part part, InputFormat format, std::size_t width, std::size_t first) const;

  const Program* program_;
  Workspace* workspace_;
  const PackedWeights& weights_;
  ExpertCache* cache_;
  std::array<const Matrix*, kExpertMatrices> matrices_ = {};  // Of the running op, by Role.
  std::size_t reserved_rows_ = 0;
  std::vector<std::size_t> next_place_;  // By expert, while visits are sorted.
  std::vector<Group> groups_;
  // These three are for streamed experts.
  std::vector<ExpertCache::Need> needs_;
  std::vector<std::size_t> awaited_;  // Into groups_.
  std::vector<Group> arrived_;
  std::array<Buffer, kParts> parts_;
  ThreadScratch scratch_;
  std::array<ThreadScratch, 2> products_;
};

}  // namespace cairn
