#include "cli/decide/input.h"

#include <nlohmann/json.hpp>

#include <functional>
#include <utility>

#include "base/ascii.h"
#include "base/text_lines.h"
#include "cli/decide/csv_reader.h"
#include "cli/decide/faults.h"
#include "text/utf8.h"

namespace cairn {
namespace {

// Results are matched to labels by id, so no two may share one.
class UniqueIds {
 public:
  void add(const std::string& id, std::size_t line, std::string_view field) {
    if (const auto [first, is_new] = lines_.emplace(id, line); !is_new) {
      fail(ErrorCode::kInvalidArgument, "'{}' repeats {:?} from line {}", field, id, first->second);
    }
  }

 private:
  std::unordered_map<std::string, std::size_t> lines_;
};

void check_utf8(const std::string& text, std::string_view what) {
  if (repair_utf8(text) != text) {
    fail(ErrorCode::kInvalidArgument, "{} is not UTF-8; save the file as UTF-8", what);
  }
}

using TakeQuestion = std::function<void(const Json& row, const NamedQuestion&, std::size_t line)>;

void for_each_question(const std::string& path, const TakeQuestion& take) {
  TextLines lines(path);
  Faults faults(path);
  UniqueIds ids;
  bool has_rows = false;
  while (const std::optional<std::string> line = lines.next()) {
    const std::size_t start = line->find_first_not_of(" \t");
    if (start == std::string::npos) {
      continue;
    }
    has_rows = true;
    try {
      check_utf8(*line, "it");
      if (line->find('{') == std::string::npos || (*line)[start] == '[') {
        fail(ErrorCode::kInvalidArgument, "expected one JSON object on each line");
      }
      const Json row = parse_json_object(*line, "it");
      const NamedQuestion named = read_question(row);
      ids.add(named.id, lines.number(), "id");
      take(row, named, lines.number());
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kIo) {
        throw;
      }
      faults.add(lines.number(), error.what());
    }
  }
  faults.report();
  if (!has_rows) {
    fail(ErrorCode::kInvalidArgument, "{} is empty; write one JSON object on each line", path);
  }
}

CsvReader open_table(TextLines& lines, const std::string& state_column,
                     const std::string& id_column) {
  try {
    return {lines, state_column, id_column};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) {
      throw;
    }
    fail(ErrorCode::kInvalidArgument, "{}; name the states' column with --state-column",
         error.what());
  }
}

const std::string& text_cell(const CsvRecord& record, std::size_t column, std::string_view name) {
  if (!record.fault.empty()) {
    fail(ErrorCode::kInvalidArgument, "{}", record.fault);
  }
  if (column >= record.cells.size() || record.cells[column].empty()) {
    fail(ErrorCode::kInvalidArgument, "'{}' is empty", name);
  }
  const std::string& cell = record.cells[column];
  check_utf8(cell, fmt::format("'{}'", name));
  return cell;
}

}  // namespace

std::string sha256(std::string_view text) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.add(text);
  return digest.finish();
}

DecideInput::DecideInput(const InputFiles& files) : path_(files.path) {
  Reading reading;
  const std::string name = lower_case(path_);
  if (!files.questions_path.empty()) {
    read_table(files, reading);
  } else if (name.ends_with(".csv") || name.ends_with(".tsv")) {
    fail(ErrorCode::kInvalidArgument, "{} is a table of states; add --questions FILE", path_);
  } else {
    read_rows(reading);
  }
  digest_ = reading.digest.finish();
}

void DecideInput::read_rows(Reading& reading) {
  for_each_question(path_, [&](const Json& row, const NamedQuestion& named, std::size_t line) {
    group_of(read_state(row), reading).rows.push_back(rows_.size());
    rows_.push_back({line, {}, keep(question_text(named), reading)});
  });
}

void DecideInput::read_table(const InputFiles& files, Reading& reading) {
  std::vector<Spool::Place> questions;
  for_each_question(files.questions_path, [&](const Json&, const NamedQuestion& named, auto) {
    if (named.id.find(':') != std::string::npos) {
      fail(ErrorCode::kInvalidArgument, "'id' holds a colon, which joins it to a state's id");
    }
    questions.push_back(keep(question_text(named), reading));
  });

  TextLines lines(path_);
  const std::string id_name = files.id_column.empty() ? "id" : files.id_column;
  CsvReader table = open_table(lines, files.state_column, id_name);
  const std::size_t state_column = *table.column(files.state_column);
  const std::optional<std::size_t> id_column = table.column(id_name);
  if (!id_column && !files.id_column.empty()) {
    fail(ErrorCode::kInvalidArgument, "--id-column: {} has no column named {:?}", path_, id_name);
  }
  Faults faults(path_);
  UniqueIds ids;
  for (std::size_t number = 1; const std::optional<CsvRecord> record = table.next(); ++number) {
    std::string id = std::to_string(number);
    std::string state;
    try {
      state = text_cell(*record, state_column, files.state_column);
      id = id_column ? text_cell(*record, *id_column, id_name) : id;
      ids.add(id, record->line, id_name);
    } catch (const Error& error) {
      faults.add(record->line, error.what());
      continue;
    }
    const Spool::Place state_id = keep(id, reading);
    Group& group = group_of(Json(state), reading);
    for (const Spool::Place question : questions) {
      group.rows.push_back(rows_.size());
      rows_.push_back({record->line, state_id, question});
    }
  }
  faults.report();
  if (rows_.empty()) {
    fail(ErrorCode::kInvalidArgument, "{} has no states below its header", path_);
  }
}

Spool::Place DecideInput::keep(const std::string& text, Reading& reading) {
  reading.digest.add(sha256(text));
  return spool_.add(text);
}

DecideInput::Group& DecideInput::group_of(const Json& state, Reading& reading) {
  const std::string text = json_text(state);
  const auto [known, is_new] = reading.group_of_digest.emplace(sha256(text), groups_.size());
  reading.digest.add(known->first);
  if (is_new) {
    groups_.push_back({spool_.add(text), {}});
  }
  return groups_[known->second];
}

Content DecideInput::state(const Group& group) const {
  return Content::from_json(Json::parse(spool_.read(group.state)));
}

InputRow DecideInput::row(std::size_t index) const {
  const Row& row = rows_[index];
  return {spool_.read(row.state_id), read_question(Json::parse(spool_.read(row.question)))};
}

}  // namespace cairn
