#include "cli/decide/csv_reader.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace cairn {
namespace {

constexpr std::size_t kMostLinesToHeader = 50;
// A table of one column has no separator, and no line holds this one.
constexpr char kNoSeparator = '\n';

std::string trimmed(std::string_view text) {
  for (const bool at_start : {true, false}) {
    for (std::size_t before = 0; before != text.size();) {
      before = text.size();
      for (const std::string_view blank : {" ", "\t", "\n", "\u00A0"}) {
        if (at_start && text.starts_with(blank)) {
          text.remove_prefix(blank.size());
        } else if (!at_start && text.ends_with(blank)) {
          text.remove_suffix(blank.size());
        }
      }
    }
  }
  return std::string(text);
}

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
    record_->cells.push_back(trimmed(std::exchange(cell_, {})));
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

}  // namespace

CsvReader::CsvReader(TextLines& lines, std::string_view known_column) : lines_(&lines) {
  while (!take_header(known_column)) {
    if (line_ >= kMostLinesToHeader || peek(0) == nullptr) {
      fail(ErrorCode::kNotFound, "{} has no column named {:?} in its first {} lines", lines.path(),
           known_column, kMostLinesToHeader);
    }
    drop(1);
  }
  // A lone word may be a title that happens to be the column's name.
  if (std::ranges::count(header_, "") + 1 == std::ssize(header_)) {
    while (peek(0) != nullptr && peek(0)->find_first_not_of(" \t,;") == std::string::npos) {
      drop(1);
    }
    take_header(known_column);
  }
}

bool CsvReader::take_header(std::string_view known_column) {
  for (const char separator : {',', ';', '\t'}) {
    CsvRecord record;
    const std::size_t used = parse(separator, kMostLinesToHeader, record);
    std::vector<std::string> names = in_lower_case(std::move(record.cells));
    const auto uses = std::ranges::count(names, lower_case(known_column));
    if (uses > 1) {
      fail(ErrorCode::kInvalidArgument, "{}, line {}: {} columns are named {:?}; rename the others",
           lines_->path(), line_, uses, known_column);
    }
    if (record.fault.empty() && uses == 1) {
      header_ = std::move(names);
      separator_ = header_.size() > 1 ? separator : kNoSeparator;
      drop(used);
      return true;
    }
  }
  return false;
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
    ahead_.push_back(std::move(*line));
  }
  return &ahead_[ahead];
}

void CsvReader::drop(std::size_t lines) {
  ahead_.erase(ahead_.begin(), ahead_.begin() + static_cast<std::ptrdiff_t>(lines));
  line_ += lines;
}

// Returns how many lines the record takes, and leaves them to be read again.
std::size_t CsvReader::parse(char separator, std::size_t most_lines, CsvRecord& record) {
  record = {line_, {}};
  CellSplitter splitter(separator, record);
  std::size_t used = 0;
  while (used < most_lines && peek(used) != nullptr) {
    for (const char character : *peek(used++)) {
      splitter.add(character);
    }
    if (!splitter.is_in_quotes()) {
      splitter.end_cell();
      return used;
    }
    splitter.add('\n');
  }
  record.fault = "a quote is never closed";
  return used;
}

std::optional<CsvRecord> CsvReader::next() {
  const auto is_empty = [](const std::string& cell) { return cell.empty(); };
  while (peek(0) != nullptr) {
    CsvRecord record;
    drop(parse(separator_, std::numeric_limits<std::size_t>::max(), record));
    std::vector<std::string>& cells = record.cells;
    while (cells.size() > header_.size() && cells.back().empty()) {
      cells.pop_back();
    }
    if (record.fault.empty() && cells.size() > header_.size()) {
      record.fault = fmt::format("it has {} cells, and the header {}; quote a cell that holds {:?}",
                                 cells.size(), header_.size(), separator_);
    }
    cells.resize(header_.size());
    if (!record.fault.empty() ||
        (!std::ranges::all_of(cells, is_empty) && in_lower_case(cells) != header_)) {
      return record;
    }
  }
  return std::nullopt;
}

}  // namespace cairn
