#include "faults/fault.h"

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

// Apart from Fault, since other threads may still be calling as one ends.
struct Trigger {
  std::atomic<bool> is_armed = false;
  std::atomic<Call> call = Call::kHeap;
  std::atomic<std::size_t> calls = 0;
  std::atomic<std::size_t> first = 0;
  std::atomic<std::size_t> last = 0;
};

Trigger& trigger() {
  static Trigger only;
  return only;
}

bool& is_spared() {
  thread_local bool spared = false;
  return spared;
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

std::string_view name_of(Call call) {
  constexpr std::array kNames = {"heap",  "page",   "checkpoint", "open",       "lock",   "write",
                                 "fsync", "rename", "read",       "short_read", "read_at"};
  return kNames.at(static_cast<std::size_t>(call));
}

Fault::Fault(Call call, std::size_t nth, bool lasts) : call_(call), nth_(nth), lasts_(lasts) {
  spdlog::set_level(spdlog::level::off);
  is_spared() = true;
  trigger().call = call;
  trigger().calls = 0;
  trigger().first = nth;
  trigger().last = lasts ? kNever : nth;
  trigger().is_armed = true;
}

Fault::~Fault() {
  end();
}

std::size_t Fault::calls() const {
  return trigger().calls;
}

void Fault::end() const {
  trigger().is_armed = false;
}

void Fault::end_if_struck() const {
  if (has_struck()) {
    end();
  }
}

bool Fault::throws(const std::function<void()>& work) const {
  bool threw = false;
  is_spared() = false;
  try {
    work();
  } catch (const Error&) {
    threw = true;
  } catch (const std::bad_alloc&) {
    threw = true;
  }
  is_spared() = true;
  return threw;
}

void Fault::retrying(const std::function<void()>& work,
                     const std::function<void()>& after_failure) const {
  if (throws(work)) {
    EXPECT_TRUE(has_struck());
    end();
    if (after_failure) {
      after_failure();
    }
    work();
  }
}

bool Fault::strikes(Call call) {
  if (!trigger().is_armed || trigger().call != call || is_spared()) {
    return false;
  }
  const std::size_t number = ++trigger().calls;
  return number >= trigger().first && number <= trigger().last;
}

void try_each_fault(Call call, const std::function<void(const Fault&)>& scenario,
                    std::size_t most_places) {
  std::size_t calls = 0;
  {
    const Fault counter(call);
    scenario(counter);
    calls = counter.calls();
  }
  ASSERT_GT(calls, 0) << "the scenario makes no " << name_of(call) << " call";
  const bool tries_all = std::getenv("CAIRN_EVERY_FAULT") != nullptr;
  const std::size_t stride =
      tries_all ? 1 : CAIRN_FAULT_STRIDE * divide_up(calls, std::min(calls, most_places));
  const std::ptrdiff_t descriptors = open_descriptors();
  for (std::size_t nth = 1; nth <= calls && !testing::Test::HasFailure(); nth += stride) {
    for (const bool lasts : {false, true}) {
      SCOPED_TRACE(fmt::format("{} call {} of {} fails{}", name_of(call), nth, calls,
                               lasts ? ", and those after it" : ""));
      scenario(Fault(call, nth, lasts));
      ASSERT_EQ(open_descriptors(), descriptors);
    }
  }
  fmt::print("{}: tried {} of {} {} calls\n",
             testing::UnitTest::GetInstance()->current_test_info()->name(),
             divide_up(calls, stride), calls, name_of(call));
}

}  // namespace cairn
