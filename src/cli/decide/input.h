#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/digest.h"
#include "cli/decide/row_fields.h"
#include "cli/decide/spool.h"

namespace cairn {

struct InputFiles {
  std::string path;            // JSONL rows, or with `questions` a CSV of states.
  std::string questions_path;  // Each is asked about every state.
  std::string state_column = "state";
  std::string id_column;  // Empty: "id" if there is one, or else the states are numbered.
};

struct InputRow {
  std::string state_id;  // Empty unless it comes from a CSV.
  NamedQuestion named;

  std::string id() const { return state_id.empty() ? named.id : state_id + ":" + named.id; }
};

// The checked rows of a run, grouped by state. The files are read once, so they may be pipes or
// change later. Texts lie in a spool, each state once, and memory holds their places.
class DecideInput {
 public:
  // Throws kInvalidArgument listing the bad lines, or kIo.
  explicit DecideInput(const InputFiles& files);

  struct Group {
    Spool::Place state;
    std::vector<std::size_t> rows;
  };

  const std::string& path() const { return path_; }
  std::size_t size() const { return rows_.size(); }
  // In the order of their first rows.
  const std::vector<Group>& groups() const { return groups_; }
  // Of the rows' meaning, whatever the encoding or the ignored fields.
  const std::string& digest() const { return digest_; }

  Content state(const Group& group) const;
  InputRow row(std::size_t index) const;
  std::size_t line(std::size_t index) const { return rows_[index].line; }

 private:
  struct Row {
    std::size_t line;
    Spool::Place state_id;
    Spool::Place question;
  };
  // What only reading needs.
  struct Reading {
    Digest digest{Digest::Algorithm::kSha256};
    std::unordered_map<std::string, std::size_t> group_of_digest;
  };

  void read_rows(Reading& reading);
  void read_table(const InputFiles& files, Reading& reading);
  Spool::Place keep(const std::string& text, Reading& reading);
  Group& group_of(const Json& state, Reading& reading);

  std::string path_;
  Spool spool_;
  std::vector<Row> rows_;
  std::vector<Group> groups_;
  std::string digest_;
};

std::string sha256(std::string_view text);

}  // namespace cairn
