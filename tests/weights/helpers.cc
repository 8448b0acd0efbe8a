#include "weights/helpers.h"

#include <cstdio>
#include <fstream>
#include <iterator>

namespace cairn {

std::string read_file(const std::filesystem::path& path) {
  std::string contents(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents));
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  // Some file systems flush a file that is overwritten in place.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
}

std::size_t count_files(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the tests write every command themselves.
  std::FILE* pipe = popen((command + " 2>&1").c_str(), "r");
  ensure(pipe != nullptr, "a shell starts");
  std::string output;
  for (int byte = std::fgetc(pipe); byte != EOF; byte = std::fgetc(pipe)) {
    output.push_back(static_cast<char>(byte));
  }
  EXPECT_EQ(pclose(pipe), 0) << command << "\n" << output;
  return output;
}

testing::AssertionResult fails_with(ErrorCode code, std::string_view words,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool has_words = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(error.code() == code && has_words)
           << "expected \"" << words << "\", got code " << static_cast<int>(error.code()) << ": "
           << error.what();
  }
  return testing::AssertionFailure() << "expected \"" << words << "\", but nothing was thrown";
}

}  // namespace cairn
