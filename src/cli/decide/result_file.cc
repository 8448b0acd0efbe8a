#include "cli/decide/result_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/file_status.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// How add() starts a line.
constexpr std::string_view kOpening = R"({"version":1,"row":)";

Json to_json(const RunIdentity& run) {
  return {{"input", run.input},
          {"model", run.model},
          {"prompt", run.prompt},
          {"settings", run.settings}};
}

// After a power cut, the end of a file may read as zeros.
bool is_cut_result(std::string_view line) {
  const std::string_view text = line.substr(0, line.find_last_not_of('\0') + 1);
  const bool is_whole = text.size() == line.size() && Json::accept(text);
  return !is_whole && (text.starts_with(kOpening) || kOpening.starts_with(text));
}

OpenFile open_output(const std::string& path, ExistingOutput existing) {
  OpenFile file(path, {.writes = true, .must_be_new = existing == ExistingOutput::kRefuse});
  if (!file.is_open()) {
    fail_to_save(path, errno);
  }
  return file;
}

}  // namespace

void check_output_path(const std::string& path, ExistingOutput existing) {
  std::error_code unknown;
  const fs::file_status status = fs::status(path, unknown);
  if (!fs::exists(status)) {
    if (!may_write(fs::absolute(path).parent_path())) {
      fail_to_save(path, errno);
    }
  } else if (!fs::is_regular_file(status)) {
    fail(ErrorCode::kInvalidArgument, "{} is not a plain file; give --output a file's name", path);
  } else if (existing == ExistingOutput::kRefuse) {
    fail(ErrorCode::kInvalidArgument,
         "{} exists; add --resume to finish its run, or --overwrite to replace it", path);
  }
}

ResultFile::ResultFile(std::string path, ExistingOutput existing, RunIdentity run, std::size_t rows)
    : path_(std::move(path)),
      run_(std::move(run)),
      file_(open_output(path_, existing)),
      lines_(rows) {
  if (file_.try_lock() == OpenFile::Attempt::kBusy) {
    fail(ErrorCode::kIo, "another run is writing {}; wait for it, or stop it", path_);
  }
  if (existing == ExistingOutput::kResume) {
    read_existing();
  }
  if (!file_.resize(end_)) {
    fail_to_save(path_, errno);
  }
}

void ResultFile::read_existing() {
  std::ifstream in(path_, std::ios::binary);
  for (std::string line; std::getline(in, line);) {
    if (in.eof() && is_cut_result(line)) {
      return;
    }
    try {
      note(row_of(line), line.size() + 1);
    } catch (const Error& error) {
      fail(error.code(), "cannot resume {}, line {}: {}; name a new --output, or use --overwrite",
           path_, size_ + 1, error.what());
    }
    if (in.eof()) {
      write_at(file_, end_ - 1, "\n", path_);
    }
  }
  if (!in.eof()) {
    fail(ErrorCode::kIo, "cannot read {} to resume it", path_);
  }
}

std::size_t ResultFile::row_of(const std::string& line) const {
  const Json result = Json::accept(line) ? parse_json_object(line, "it") : Json::object();
  const JsonFields fields(result);
  const Json* run = fields.object("run");
  const std::optional<std::int64_t> version = fields.integer("version", 1);
  if (version > kResultVersion) {
    fail(ErrorCode::kUnsupported, "it has version {}, which needs a newer Cairn", *version);
  }
  if (!version || run == nullptr || fields.find("row") == nullptr) {
    fail(ErrorCode::kInvalidArgument, "it is not a result of 'cairn decide'");
  }
  const Json ours = to_json(run_);
  for (const auto& [name, digest] : ours.items()) {
    if (run->value(name, Json()) != digest) {
      fail(ErrorCode::kInvalidArgument, "it was made with {} {}",
           name == "settings" ? "other" : "another", name);
    }
  }
  const auto row = static_cast<std::size_t>(*fields.integer("row", 1, std::ssize(lines_)) - 1);
  if (has(row)) {
    fail(ErrorCode::kInvalidArgument, "it repeats row {}", row + 1);
  }
  return row;
}

void ResultFile::note(std::size_t row, std::size_t bytes) {
  lines_[row] = {end_, bytes};
  end_ += bytes;
  ++size_;
}

void ResultFile::add(std::size_t row, const Json& fields) {
  Json result = {{"version", kResultVersion}, {"row", row + 1}};
  result.update(fields);
  result["run"] = to_json(run_);
  const std::string line = json_text(result) + "\n";
  write_at(file_, end_, line, path_);
  note(row, line.size());
}

void ResultFile::finish() {
  ensure(size_ == lines_.size(), "every row has its result");
  if (std::ranges::is_sorted(lines_, {}, &Spool::Place::offset)) {
    if (!file_.flush()) {
      fail_to_save(path_, errno);
    }
    return;
  }
  const fs::path target = fs::canonical(path_);
  const fs::perms permissions = fs::status(target).permissions();
  AtomicFile sorted(target);
  for (const Spool::Place place : lines_) {
    const std::string line = read_at(file_, place, path_);
    sorted.write(std::as_bytes(std::span(line)));
  }
  sorted.commit();
  std::error_code unsupported;
  fs::permissions(target, permissions, unsupported);
}

}  // namespace cairn
