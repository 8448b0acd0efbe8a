#include "cli/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/arithmetic.h"
#include "base/terminal.h"
#include "text/printable.h"

namespace cairn {
namespace {

constexpr std::size_t kBarWidth = 16;
constexpr std::chrono::milliseconds kRedrawInterval(100);

double mebibytes(std::size_t bytes) {
  return static_cast<double>(bytes) / kMiB;
}

// At most `width` bytes, without half a character.
std::string_view shortened(std::string_view text, std::size_t width) {
  while (width > 0 && width < text.size() && (text[width] & 0xC0) == 0x80) {
    --width;
  }
  return text.substr(0, width);
}

// Unlike fmt::print, it does not throw when standard error is closed or full.
void show(const std::string& text) {
  std::fputs(text.c_str(), stderr);
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(is_terminal(stderr)) {}

void ProgressBar::progress(std::string_view task, std::size_t done, std::size_t total) {
  if (!is_due(task, done, total) || total < kMiB) {
    return;
  }
  std::string amount = fmt::format("{:.1f} MiB", mebibytes(total));
  const double seconds = std::chrono::duration<double>(drawn_ - began_).count();
  if (seconds >= 1) {
    amount += fmt::format(", {:.1f} MiB/s", mebibytes(done - first_done_) / seconds);
  }
  draw(amount);
}

void ProgressBar::count(std::string_view task, std::size_t done, std::size_t total,
                        std::string_view words) {
  if (is_due(task, done, total)) {
    draw(fmt::format("{} {}", total, words));
  }
}

bool ProgressBar::is_due(std::string_view task, std::size_t done, std::size_t total) {
  const Clock::time_point now = Clock::now();
  if (task != task_ || done < first_done_) {
    end_line();
    task_ = task;
    first_done_ = done;
    shown_tenths_ = -1;
    began_ = now;
  }
  fraction_ = done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
  const int tenths = static_cast<int>(fraction_ * 10);
  const bool is_stale = on_terminal_ && tenths < 10 && now - drawn_ >= kRedrawInterval;
  if (tenths == shown_tenths_ && !is_stale) {
    return false;
  }
  shown_tenths_ = tenths;
  drawn_ = now;
  return true;
}

void ProgressBar::draw(std::string_view amount) {
  const std::string figures = fmt::format("{:3}% of {}", static_cast<int>(fraction_ * 100), amount);
  if (!on_terminal_) {
    show(fmt::format("{}: {}\n", printable(task_), figures));
    return;
  }
  const std::string filled(static_cast<std::size_t>(fraction_ * kBarWidth), '#');
  const std::string tail = fmt::format(" [{:-<{}}] {}", filled, kBarWidth, figures);
  // A line that wraps cannot be redrawn.
  const std::size_t width = terminal_columns(stderr) - 1;
  const std::string line =
      std::string(shortened(printable(task_), width - std::min(width, tail.size()))) + tail;
  show(fmt::format("\r{}\x1b[K", shortened(line, width)));
  line_open_ = true;
  if (fraction_ >= 1) {
    end_line();
  }
}

void ProgressBar::notice(std::string_view message) {
  end_line();
  show(fmt::format("note: {}\n", printable(message)));
}

void ProgressBar::end_line() {
  if (std::exchange(line_open_, false)) {
    std::fputc('\n', stderr);
  }
}

}  // namespace cairn
