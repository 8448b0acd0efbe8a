#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "base/atomic_file.h"
#include "base/mapped_file.h"
#include "cpu/kernels/softmax_kernels.h"
#include "quality/corpus.h"

// llama.cpp's file of base log-probabilities, which docs/measuring.md specifies: a corpus, and a
// row for each position that it scores. Rows are handled as 16-bit words.

namespace cairn {

std::size_t base_row_words(std::size_t vocabulary_size);
void encode_base_row(std::span<const float> logits, const LogitRange& range,
                     std::span<std::uint16_t> row);

// Throws kIo if the disk of `path`, whose folder exists, has no room for such a file.
void require_base_room(const std::filesystem::path& path, std::size_t context, std::size_t chunks,
                       std::size_t vocabulary_size);

// The file appears whole at commit(), or not at all. Every call throws kIo.
class BaseWriter {
 public:
  // Refuses a disk without room for all rows, and a path that holds another kind of file.
  BaseWriter(const std::filesystem::path& path, const Corpus& corpus, std::size_t vocabulary_size);

  void append(std::span<const std::uint16_t> rows) { file_.write(std::as_bytes(rows)); }
  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
};

struct BaseComparison {
  double base_loss = 0;  // Minus the base's log-probability of the true token.
  double divergence = 0;
  bool same_top = false;
};

// Holds only the corpus in memory. Any thread may call it.
class BaseReader {
 public:
  // Throws kInvalidArgument for a damaged file or one of another vocabulary, kNotFound or kIo.
  BaseReader(std::filesystem::path path, std::size_t vocabulary_size);

  const Corpus& corpus() const { return corpus_; }

  // Compares the logits at the corpus's `index`th scored position, where `truth` comes next, with
  // the file's row. `scratch` holds one row. Throws kInvalidArgument if that row is damaged.
  BaseComparison compare(std::size_t index, std::span<const float> logits, const LogitRange& range,
                         Token truth, std::span<std::uint16_t> scratch) const;

 private:
  CodedLogprobs read_row(std::size_t index, std::span<std::uint16_t> scratch) const;
  void check_mass(std::size_t index, double mass) const;
  void check_chunk_ends() const;
  [[noreturn]] void reject_row(std::size_t index) const;

  MappedFile file_;
  std::size_t vocabulary_size_;
  Corpus corpus_;
};

}  // namespace cairn
