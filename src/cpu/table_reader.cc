#include "cpu/table_reader.h"

#include <algorithm>
#include <cstdint>
#include <variant>

namespace cairn {

std::size_t ngram_row(const op::EmbedNgrams& op, const op::EmbedNgrams::Head& head,
                      const Step& step, std::size_t row) {
  const Step::Span& span = step.span_at(row);
  const std::size_t position = span.position(row);
  std::uint64_t hash = 0;
  Token token = 0;
  for (std::size_t back = 0; back < head.tokens; ++back) {
    if (back > position || (back > 1 && token == op.boundary)) {
      token = op.boundary;
    } else if (back <= row - span.first_row) {
      token = step.tokens()[row - back];
    } else {
      token = span.state->tokens()[position - back];
    }
    hash ^= static_cast<std::uint64_t>(token) * op.multipliers[back];
  }
  return head.first_row + hash % head.rows;
}

TableReader::Tables TableReader::tables_of(const Program& program) {
  Tables tables;
  for (const Op& any : program.ops) {
    if (const auto* embed = std::get_if<op::Embed>(&any)) {
      tables.try_emplace(embed->table);
    } else if (const auto* ngrams = std::get_if<op::EmbedNgrams>(&any)) {
      tables[ngrams->table].ngrams = ngrams;
    }
  }
  return tables;
}

TableReader::TableReader(const Program& program, Workspace& workspace)
    : workspace_(&workspace), tables_(tables_of(program)) {}

std::size_t TableReader::scratch_bytes(const Program& program, std::size_t rows) {
  std::size_t bytes = 0;
  for (const auto& [table, held] : tables_of(program)) {
    bytes += mapped_bytes(rows * held.per_token() * table->row_bytes());
  }
  return bytes;
}

void TableReader::begin(const Step& step) {
  // Short enough that one token's n-grams are read on several threads.
  constexpr std::size_t kRun = 4;
  for (auto& entry : tables_) {
    const Tensor& table = *entry.first;
    Rows& rows = entry.second;
    const std::size_t count = step.tokens().size() * rows.per_token();
    rows.encoded.reserve(count * table.row_bytes());
    workspace_->threads.for_each(divide_up(count, kRun), [&](std::size_t task, std::size_t) {
      for (std::size_t index = task * kRun; index < std::min(count, (task + 1) * kRun); ++index) {
        const std::size_t source =
            rows.ngrams == nullptr
                ? static_cast<std::size_t>(step.tokens()[index])
                : ngram_row(*rows.ngrams, rows.ngrams->heads[index % rows.per_token()], step,
                            index / rows.per_token());
        table.file->copy(table.row_range(source, 1),
                         rows.encoded.data() + index * table.row_bytes());
      }
    });
  }
}

void TableReader::decode(const Tensor& table, std::size_t row, Value output) const {
  const Rows& rows = tables_.at(&table);
  decode_values(table.type, rows.encoded.data() + row * rows.per_token() * table.row_bytes(),
                {workspace_->row(output, row), rows.per_token() * table.columns()});
}

void TableReader::run(const op::Embed& op) {
  workspace_->for_each_row([&](std::size_t row, std::size_t /*thread*/) {
    decode(*op.table, row, op.output);
    float* output = workspace_->row(op.output, row);
    workspace_->kernels.rows.scale(output, op.scale, op.table->columns(), output);
  });
}

void TableReader::run(const op::EmbedNgrams& op) {
  workspace_->for_each_row(
      [&](std::size_t row, std::size_t /*thread*/) { decode(*op.table, row, op.output); });
}

}  // namespace cairn
