#include "weights/gguf_writer.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "base/atomic_file.h"
#include "support/full_disk.h"
#include "support/temporary_folder.h"
#include "weights/helpers.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

std::span<const std::byte> as_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

Metadata every_kind_of_value() {
  Metadata metadata;
  metadata.set_count("general.alignment", 64);
  metadata.set_boolean("boolean", true);
  metadata.set_count("large", std::size_t{1} << 40);
  metadata.set("narrow", {GGUF_TYPE_INT8, std::int64_t{-3}});
  metadata.set_real("real", 0.25);
  metadata.set("precise", {GGUF_TYPE_FLOAT64, 0.1});
  metadata.set_text("text", std::string("a\0é", 4));
  metadata.set_integers("integers", {-1, 70000});
  metadata.set_reals("reals", {});
  metadata.set_texts("texts", {"", "two"});
  return metadata;
}

TEST(GgufWriter, WritesWhatOurReaderAndGgmlReadBack) {
  const TemporaryFolder folder;
  const Metadata metadata = every_kind_of_value();
  const std::vector<TensorPlan> plans = {{"half", GGML_TYPE_F16, {3, 2, 1, 1}},
                                         {"single", GGML_TYPE_F32, {1, 1, 1, 1}}};
  GgufWriter writer(folder / "model.gguf", metadata, plans);
  writer.append(as_bytes("first "));
  writer.append(as_bytes("second"));
  writer.append(as_bytes(bytes_of(2.5F)));
  writer.commit();

  const ModelFile file(folder / "model.gguf");
  ASSERT_EQ(file.metadata().entries().size(), metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    EXPECT_EQ(file.metadata().find(key)->type, value.type) << key;
    EXPECT_TRUE(file.metadata().find(key)->data == value.data) << key;
  }
  EXPECT_EQ(file.tensors()[0].shape, plans[0].shape);
  EXPECT_EQ(file.tensors()[0].row_range(1, 1)[0], std::byte{'s'});
  EXPECT_EQ(decode_tensor(file.tensors()[1]), std::vector{2.5F});

  const std::unique_ptr<gguf_context, decltype(&gguf_free)> theirs(
      gguf_init_from_file(file.path().c_str(), {.no_alloc = true, .ctx = nullptr}), gguf_free);
  ASSERT_NE(theirs, nullptr);
  EXPECT_EQ(gguf_get_val_i8(theirs.get(), gguf_find_key(theirs.get(), "narrow")), -3);
  const std::size_t offset =
      gguf_get_data_offset(theirs.get()) + gguf_get_tensor_offset(theirs.get(), 1);
  EXPECT_EQ(read_file(file.path()).substr(offset, 4), bytes_of(2.5F));
}

TEST(AtomicFile, ReplacesTheOldFileOnlyOnCommit) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  AtomicFile file(folder / "file");
  file.write(as_bytes("new"));
  EXPECT_EQ(read_file(folder / "file"), "old");
  file.commit();
  EXPECT_EQ(read_file(folder / "file"), "new");
  EXPECT_EQ(count_files(folder.path()), 1);
}

TEST(AtomicFile, MakesItsFoldersAndLeavesNothingWhenAbandoned) {
  const TemporaryFolder folder;
  AtomicFile(folder / "a/b/file").write(as_bytes("unfinished"));
  EXPECT_EQ(count_files(folder / "a/b"), 0);
}

TEST(AtomicFile, AFullDiskNamesTheRemedyAndKeepsTheOldFile) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  EXPECT_TRUE(fails_with(ErrorCode::kIo, "free some disk space", [&] {
    const FullDisk disk(4);
    AtomicFile file(folder / "file");
    file.write(as_bytes("more than fits"));
    file.commit();
  }));
  EXPECT_EQ(read_file(folder / "file"), "old");
  EXPECT_EQ(count_files(folder.path()), 1);
}

TEST(AtomicFile, ReportsAPathThatCannotHoldAFile) {
  const TemporaryFolder folder;
  write_file(folder / "file", "");
  std::filesystem::create_directory(folder / "folder");
  for (const char* name : {"file/below", "folder"}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::kIo, "check the path", [&] { AtomicFile(folder / name).commit(); }));
  }
  EXPECT_EQ(count_files(folder.path()), 2);
}

}  // namespace
}  // namespace cairn
