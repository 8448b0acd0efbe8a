#include "base/direct_file.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>

#include "support/temporary_folder.h"

namespace cairn {
namespace {

class DirectFileTest : public testing::TestWithParam<DirectFile::Method> {
 protected:
  // It ends within a block.
  static constexpr std::size_t kFileBytes = 20001;

  static std::filesystem::path written(const std::filesystem::path& path) {
    std::ofstream file(path, std::ios::binary);
    for (std::size_t index = 0; index < kFileBytes; ++index) {
      file.put(static_cast<char>(index % 251));
    }
    return path;
  }

  bool reads(std::size_t offset, std::size_t bytes) const {
    const Buffer staging(DirectFile::staging_bytes(bytes));
    const auto part = mapped_.bytes().subspan(offset, bytes);
    return std::ranges::equal(std::span(file_.read(part, staging), bytes), part);
  }

  const TemporaryFolder folder_;
  const MappedFile mapped_{written(folder_ / "file")};
  const DirectFile file_{mapped_, GetParam()};
};

TEST_P(DirectFileTest, ReadsAnyPart) {
  for (const std::size_t offset : {0, 1, 4095, 4096, 8200}) {
    for (const std::size_t bytes : {1, 4096, 4097}) {
      EXPECT_TRUE(reads(offset, bytes)) << offset << " " << bytes;
    }
    EXPECT_TRUE(reads(offset, kFileBytes - offset)) << offset;
  }
}

TEST_P(DirectFileTest, SaysThatTheFileShrank) {
  for (const std::size_t left : {9000, 8192, 0}) {
    std::filesystem::resize_file(mapped_.path(), left);
    EXPECT_THAT([&] { reads(8000, 1001); },
                testing::ThrowsMessage<Error>(testing::EndsWith("file: it shrank while in use")));
    EXPECT_TRUE(left == 0 || reads(8000, left - 8000));
  }
}

TEST_P(DirectFileTest, RefusesAnotherFileOfTheSameNameAndSize) {
  std::filesystem::rename(written(folder_ / "other"), mapped_.path());
  EXPECT_THAT([&] { DirectFile(mapped_, GetParam()).method(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("was replaced")));
  EXPECT_TRUE(reads(0, kFileBytes));
}

INSTANTIATE_TEST_SUITE_P(Methods, DirectFileTest,
                         testing::Values(DirectFile::Method::kDirect,
                                         DirectFile::Method::kReadAndDrop));

}  // namespace
}  // namespace cairn
