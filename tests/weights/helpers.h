#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace cairn {

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view contents);
std::size_t count_files(const std::filesystem::path& folder);

// Runs a shell command that must succeed, and returns all that it printed.
std::string output_of(const std::string& command);

// Whether `action` throws an Error with `code` and a message that holds `words`.
testing::AssertionResult fails_with(ErrorCode code, std::string_view words,
                                    const std::function<void()>& action);

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

}  // namespace cairn
