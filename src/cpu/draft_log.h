#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Keeps what a step's drafts fed to the recurrent ops, so that the accepted ones can advance the
// state afterwards. A draft's inputs are far smaller than a state of its own would be.
class DraftLog {
 public:
  DraftLog(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t drafts);

  void reserve(std::size_t drafts);
  bool covers(std::size_t op) const { return !entries_[op].inputs.empty(); }
  // Both take an index into Program::ops. Restoring puts the rows back where they were.
  void save(std::size_t op, const Step& step) const { copy(op, step, true); }
  void restore(std::size_t op, const Step& step) const { copy(op, step, false); }

 private:
  struct Entry {
    std::vector<Value> inputs;
    std::size_t offset = 0;  // In a draft's floats.
  };

  void copy(std::size_t op, const Step& step, bool saving) const;

  Workspace* workspace_;
  std::vector<Entry> entries_;
  std::size_t draft_floats_ = 0;
  Buffer rows_;
};

}  // namespace cairn
