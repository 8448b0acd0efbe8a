#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text_lines.h"

namespace cairn {

struct CsvRecord {
  std::size_t line = 0;            // Where it starts.
  std::vector<std::string> cells;  // Without surrounding blanks.
  std::string fault = {};          // Why the cells cannot be trusted, if so.
};

// Streams a table as spreadsheets save it: RFC 4180 with commas, semicolons or tabs. Every call
// throws what TextLines does.
class CsvReader {
 public:
  // The header is the first row that names both columns, or else the first that names the needed
  // one. It settles the separator, and rows above it are a title. Throws kNotFound if there is
  // none.
  CsvReader(TextLines& lines, std::string_view needed_column, std::string_view usual_column);

  // Names match in any letter case.
  std::optional<std::size_t> column(std::string_view name) const;

  // A record lacks its last cells if they are empty. Blank rows and repeats of the header are
  // passed over.
  std::optional<CsvRecord> next();

 private:
  struct Header {
    std::vector<std::string> names;
    char separator;
    std::size_t line;
    std::size_t end;  // In lines ahead.
  };

  const std::string* peek(std::size_t ahead);
  std::size_t parse(std::size_t ahead, char separator, std::size_t most_lines, CsvRecord& record);
  void drop(std::size_t lines);
  std::optional<Header> find_header(const std::vector<std::string>& columns);
  std::optional<Header> header_at(std::size_t ahead, const std::vector<std::string>& columns);

  TextLines* lines_;
  std::deque<std::string> ahead_;
  std::size_t line_ = 1;  // Of the first of `ahead_`.
  char separator_ = ',';
  std::vector<std::string> header_;        // In lower case.
  std::vector<std::string> sorted_names_;  // Those that are not empty.
};

}  // namespace cairn
