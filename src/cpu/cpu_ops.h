#pragma once

#include <cstddef>
#include <memory>

#include "cpu/cpu_backend.h"
#include "cpu/workspace.h"
#include "program/expert_memory.h"

namespace cairn {

// The CPU back end in pieces, for one that runs other ops elsewhere between them. Its sides are
// of this type too.
class CpuOps : public Backend, public ExpertStreamer {
 public:
  using Backend::Backend;

  virtual Workspace& workspace() = 0;
  // Takes all the memory that the step needs, so that no op fails for lack of it.
  virtual void reserve(const Step& step) = 0;
  // Runs these of the program's ops on the workspace's rows. Reading an expert may throw kIo, with
  // recurrent state half advanced; see RecurrentUndo.
  virtual void run_ops(std::size_t first, std::size_t end, const Step& step) = 0;
  void replay(const Step& step) override = 0;
};

std::unique_ptr<CpuOps> make_cpu_ops(const Program& program, const CpuOptions& options);

}  // namespace cairn
