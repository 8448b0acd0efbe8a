#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/open_file.h"
#include "cli/decide/spool.h"
#include "server/json_fields.h"

namespace cairn {

inline constexpr int kResultVersion = 1;

// A digest of each thing that a run's results depend on.
struct RunIdentity {
  std::string input;
  std::string model;
  std::string prompt;
  std::string settings;
};

enum class ExistingOutput { kRefuse, kResume, kOverwrite };

// Throws what opening would, before any slow work.
void check_output_path(const std::string& path, ExistingOutput existing);

// A run's results, one JSON object a line. Each is appended as it comes and names its row and its
// run, so the file is all that resuming needs. Every call throws kIo or kInvalidArgument.
class ResultFile {
 public:
  // Keeps other runs out until it is destroyed. A file that it refuses stays as it was.
  ResultFile(std::string path, ExistingOutput existing, RunIdentity run, std::size_t rows);

  std::size_t size() const { return size_; }
  bool has(std::size_t row) const { return lines_[row].size > 0; }

  // Rows count from 0 here, and from 1 in the file.
  void add(std::size_t row, const Json& fields);
  // Once it has every row: puts them in order, whole or not at all.
  void finish();

 private:
  void read_existing();
  std::size_t row_of(const std::string& line) const;
  void note(std::size_t row, std::size_t bytes);

  std::string path_;
  RunIdentity run_;
  OpenFile file_;
  std::vector<Spool::Place> lines_;  // Of each row.
  std::size_t size_ = 0;
  std::size_t end_ = 0;
};

}  // namespace cairn
