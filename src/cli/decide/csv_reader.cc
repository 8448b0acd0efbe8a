#include "cli/decide/csv_reader.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/blanks.h"

namespace cairn {
namespace {

constexpr std::size_t kMostLinesToHeader = 50;
// A table of one column has no separator, and no line holds this one.
constexpr char kNoSeparator = '\n';
constexpr std::string_view kByteOrderMark = "\uFEFF";

// Takes a record's characters one by one.
class CellSplitter {
 public:
  CellSplitter(char separator, CsvRecord& record) : separator_(separator), record_(&record) {}

  bool is_in_quotes() const { return place_ == Place::kQuoted; }

  void add(char character) {
    const bool is_quote = character == '"';
    if (place_ == Place::kQuoted && is_quote) {
      place_ = Place::kAfterQuote;
    } else if (place_ == Place::kQuoted || (place_ == Place::kAfterQuote && is_quote)) {
      cell_ += character;
      place_ = Place::kQuoted;
    } else if (character == separator_) {
      end_cell();
    } else if (place_ == Place::kStart && is_quote) {
      place_ = Place::kQuoted;
    } else if (place_ == Place::kPlain || character != ' ') {
      if (place_ == Place::kAfterQuote) {
        record_->fault = "text follows a closing quote; write a quote inside a cell as \"\"";
      }
      cell_ += character;
      place_ = Place::kPlain;
    }
  }

  void end_cell() {
    record_->cells.emplace_back(without_blanks(cell_));
    cell_.clear();
    place_ = Place::kStart;
  }

 private:
  enum class Place { kStart, kPlain, kQuoted, kAfterQuote };

  char separator_;
  CsvRecord* record_;
  std::string cell_;
  Place place_ = Place::kStart;
};

std::vector<std::string> in_lower_case(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), lower_case);
  return cells;
}

std::vector<std::string> sorted_without_blanks(std::vector<std::string> names) {
  std::erase(names, "");
  std::ranges::sort(names);
  return names;
}

}  // namespace

CsvReader::CsvReader(TextLines& lines, std::string_view needed_column,
                     std::string_view usual_column)
    : lines_(&lines) {
  const std::string needed = lower_case(needed_column);
  const std::string usual = lower_case(usual_column);
  std::optional<Header> header = find_header({needed, usual});
  if (!header) {
    header = find_header({needed});
  }
  if (!header) {
    fail(ErrorCode::kNotFound, "{} has no column named {:?} in its first {} lines", lines.path(),
         needed_column, kMostLinesToHeader);
  }
  // A lone word may be a title that happens to be the column's name.
  if (std::ranges::count(header->names, "") + 1 == std::ssize(header->names)) {
    std::size_t below = header->end;
    while (peek(below) != nullptr && peek(below)->find_first_not_of(" \t,;") == std::string::npos) {
      ++below;
    }
    header = header_at(below, {needed}).value_or(*header);
  }
  for (const std::string& name : {needed, usual}) {
    if (const auto uses = std::ranges::count(header->names, name); uses > 1) {
      fail(ErrorCode::kInvalidArgument, "{}, line {}: {} columns are named {:?}; rename the others",
           lines.path(), header->line, uses, name);
    }
  }
  header_ = std::move(header->names);
  sorted_names_ = sorted_without_blanks(header_);
  separator_ = header_.size() > 1 ? header->separator : kNoSeparator;
  drop(header->end);
}

std::optional<CsvReader::Header> CsvReader::find_header(const std::vector<std::string>& columns) {
  for (std::size_t ahead = 0; ahead < kMostLinesToHeader && peek(ahead) != nullptr; ++ahead) {
    if (std::optional<Header> header = header_at(ahead, columns)) {
      return header;
    }
  }
  return std::nullopt;
}

std::optional<CsvReader::Header> CsvReader::header_at(std::size_t ahead,
                                                      const std::vector<std::string>& columns) {
  for (const char separator : {',', ';', '\t'}) {
    CsvRecord record;
    const std::size_t end = parse(ahead, separator, kMostLinesToHeader, record);
    const std::vector<std::string> names = in_lower_case(std::move(record.cells));
    const auto is_named = [&](const std::string& name) {
      return std::ranges::count(names, name) > 0;
    };
    if (record.fault.empty() && std::ranges::all_of(columns, is_named)) {
      return Header{names, separator, record.line, end};
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> CsvReader::column(std::string_view name) const {
  const auto found = std::ranges::find(header_, lower_case(name));
  return found == header_.end() ? std::nullopt
                                : std::optional<std::size_t>(found - header_.begin());
}

const std::string* CsvReader::peek(std::size_t ahead) {
  while (ahead_.size() <= ahead) {
    std::optional<std::string> line = lines_->next();
    if (!line) {
      return nullptr;
    }
    // Files that were joined have a mark at the start of each.
    if (line->starts_with(kByteOrderMark)) {
      line->erase(0, kByteOrderMark.size());
    }
    ahead_.push_back(std::move(*line));
  }
  return &ahead_[ahead];
}

void CsvReader::drop(std::size_t lines) {
  ahead_.erase(ahead_.begin(), ahead_.begin() + static_cast<std::ptrdiff_t>(lines));
  line_ += lines;
}

// Returns how far ahead the record ends, and leaves its lines to be read again.
std::size_t CsvReader::parse(std::size_t ahead, char separator, std::size_t most_lines,
                             CsvRecord& record) {
  record = {line_ + ahead, {}};
  CellSplitter splitter(separator, record);
  std::size_t end = ahead;
  while (end - ahead < most_lines && peek(end) != nullptr) {
    for (const char character : *peek(end++)) {
      splitter.add(character);
    }
    if (!splitter.is_in_quotes()) {
      splitter.end_cell();
      return end;
    }
    splitter.add('\n');
  }
  record.fault = "a quote is never closed";
  return end;
}

// Its time follows the record's length, however wide the header is.
std::optional<CsvRecord> CsvReader::next() {
  while (peek(0) != nullptr) {
    CsvRecord record;
    drop(parse(0, separator_, std::numeric_limits<std::size_t>::max(), record));
    std::vector<std::string>& cells = record.cells;
    while (!cells.empty() && cells.back().empty()) {
      cells.pop_back();
    }
    if (record.fault.empty() && cells.size() > header_.size()) {
      record.fault = fmt::format("it has {} cells, and the header {}; quote a cell that holds {:?}",
                                 cells.size(), header_.size(), separator_);
    }
    const std::vector<std::string> names = in_lower_case(cells);
    const bool repeats_header =
        names.size() <= header_.size() && sorted_without_blanks(names) == sorted_names_;
    if (repeats_header && !std::equal(names.begin(), names.end(), header_.begin())) {
      record.fault = "it repeats the header in another order; give the table one order of columns";
    }
    if (!record.fault.empty() || (!cells.empty() && !repeats_header)) {
      return record;
    }
  }
  return std::nullopt;
}

}  // namespace cairn
