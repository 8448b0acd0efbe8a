#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "text/printable.h"

namespace cairn {

namespace {

std::vector<std::vector<std::string>> with_plain_cells(std::vector<std::vector<std::string>> rows) {
  for (auto& row : rows) {
    for (std::string& cell : row) {
      for (const char byte : printable(std::exchange(cell, {}))) {
        cell += byte == '|' ? std::string("\\x7c") : std::string(1, byte);
      }
    }
  }
  return rows;
}

}  // namespace

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  const std::vector<std::vector<std::string>> plain = with_plain_cells(rows);
  std::vector<std::size_t> widths(plain.front().size(), 3);
  for (const auto& row : plain) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const auto characters =
          std::ranges::count_if(row[column], [](char byte) { return (byte & 0xC0) != 0x80; });
      widths[column] = std::max(widths[column], static_cast<std::size_t>(characters));
    }
  }
  std::string text;
  for (const auto& row : plain) {
    text += fmt::format("| {:<{}} |", row[0], widths[0]);
    for (std::size_t column = 1; column < widths.size(); ++column) {
      text += fmt::format(" {:>{}} |", row[column], widths[column]);
    }
    text += '\n';
    if (&row == &plain.front()) {
      text += fmt::format("| {:-<{}} |", "", widths[0]);
      for (std::size_t column = 1; column < widths.size(); ++column) {
        text += fmt::format(" {:->{}} |", ":", widths[column]);
      }
      text += '\n';
    }
  }
  return text;
}

std::string format_mib(std::size_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMiB);
}

}  // namespace cairn
