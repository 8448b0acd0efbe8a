#pragma once

#include <cstddef>
#include <map>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs the ops that look rows up in a table. Rows are read from the file one by one, so a table
// takes no resident memory.
class TableReader {
 public:
  TableReader(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t rows);

  // Reads the step's rows for every op, before any has advanced a state. Throws kIo.
  void begin(const Step& step);
  void run(const op::Embed& op);
  void run(const op::EmbedNgrams& op);

 private:
  struct Rows {
    const op::EmbedNgrams* ngrams = nullptr;  // Null for a table of tokens.
    Buffer encoded;

    std::size_t per_token() const { return ngrams != nullptr ? ngrams->heads.size() : 1; }
  };
  using Tables = std::map<const Tensor*, Rows>;

  static Tables tables_of(const Program& program);
  void decode(const Tensor& table, std::size_t row, Value output) const;

  Workspace* workspace_;
  Tables tables_;
};

// The row that `head` takes for one of the step's rows.
std::size_t ngram_row(const op::EmbedNgrams& op, const op::EmbedNgrams::Head& head,
                      const Step& step, std::size_t row);

}  // namespace cairn
