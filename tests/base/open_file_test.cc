#include "base/open_file.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <filesystem>
#include <string>

#include "support/temporary_folder.h"

namespace cairn {
namespace {

class OpenFiles : public testing::Test {
 protected:
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "file";
  OpenFile file{path, {.writes = true}};
};

TEST_F(OpenFiles, ReadShortOnlyAtTheEnd) {
  ASSERT_TRUE(file.write("abc"));
  ASSERT_TRUE(file.write_at(2, "def"));
  std::string text(4, '-');
  EXPECT_EQ(file.read_at(3, text), 2U);
  EXPECT_EQ(text, "ef--");
  EXPECT_EQ(OpenFile(path, {}).read(text), 4U);
  EXPECT_EQ(text, "abde");
}

TEST_F(OpenFiles, LeaveTheCauseOfARefusalInErrno) {
  const auto refusal = [](const std::filesystem::path& name, const OpenMode& mode) {
    return OpenFile(name, mode).is_open() ? 0 : errno;
  };
  std::filesystem::create_symlink(path, folder / "link");
  EXPECT_EQ(refusal(folder / "link", {}), 0);
  EXPECT_EQ(refusal(folder / "link", {.follows_link = false}), ELOOP);
  EXPECT_EQ(refusal(folder / "absent", {}), ENOENT);
  EXPECT_EQ(refusal(path, {.writes = true, .must_be_new = true}), EEXIST);
}

TEST_F(OpenFiles, HoldTheirLockUntilTheyAreClosed) {
  const OpenFile other(path, {.writes = true});
  ASSERT_TRUE(file.lock());
  EXPECT_EQ(other.try_lock(), OpenFile::Attempt::kBusy);
  file = OpenFile();
  EXPECT_EQ(other.try_lock(), OpenFile::Attempt::kLocked);
}

TEST_F(OpenFiles, KnowWhenAnotherHasTakenTheirName) {
  EXPECT_TRUE(file.is_at(path));
  std::filesystem::remove(path);
  const OpenFile successor(path, {.writes = true});
  EXPECT_FALSE(file.is_at(path));
}

}  // namespace
}  // namespace cairn
