#include "weights/model_file.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "support/generated_model.h"
#include "weights/helpers.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// These spell the format out, so that the reader is not checked against the writer alone.
std::string u32(std::uint32_t number) {
  return bytes_of(number);
}

std::string u64(std::uint64_t number) {
  return bytes_of(number);
}

std::string text(const std::string& characters) {
  return u64(characters.size()) + characters;
}

std::string entry(const std::string& key, std::uint32_t type, const std::string& value) {
  return text(key) + u32(type) + value;
}

std::string tensor(const std::string& name, const std::vector<std::uint64_t>& shape,
                   std::uint32_t type = GGML_TYPE_F32, std::uint64_t offset = 0) {
  std::string bytes = text(name) + u32(shape.size());
  for (const std::uint64_t extent : shape) {
    bytes += u64(extent);
  }
  return bytes + u32(type) + u64(offset);
}

std::string gguf(const std::vector<std::string>& entries, const std::vector<std::string>& tensors,
                 const std::string& data = std::string(128, '\0')) {
  std::string bytes = "GGUF" + u32(3) + u64(tensors.size()) + u64(entries.size());
  for (const auto& parts : {entries, tensors}) {
    for (const std::string& part : parts) {
      bytes += part;
    }
  }
  bytes.resize((bytes.size() + 31) / 32 * 32);
  return bytes + data;
}

std::string small_file() {
  return gguf(
      {entry("name", GGUF_TYPE_STRING, text("small")),
       entry("offset", GGUF_TYPE_INT16, bytes_of<std::int16_t>(-7)),
       entry("words", GGUF_TYPE_ARRAY, u32(GGUF_TYPE_STRING) + u64(2) + text("a") + text(""))},
      {tensor("matrix", {4, 2}), tensor("vector", {2}, GGML_TYPE_F32, 32)},
      std::string(32, '\0') + bytes_of(1.5F) + bytes_of(-2.0F));
}

class ModelFileTest : public testing::Test {
 protected:
  ModelFile load(const std::string& contents) {
    write_file(folder / "model.gguf", contents);
    return ModelFile(folder / "model.gguf");
  }

  testing::AssertionResult rejects(const std::string& contents, std::string_view words,
                                   ErrorCode code = kBadModel) {
    return fails_with(code, words, [&] { load(contents); });
  }

  TemporaryFolder folder;
};

TEST_F(ModelFileTest, ReadsMetadataAndTensors) {
  const ModelFile file = load(small_file());
  EXPECT_EQ(file.metadata().text("name"), "small");
  EXPECT_EQ(file.metadata().integer("offset"), -7);
  EXPECT_EQ(file.metadata().texts("words"), (std::vector<std::string>{"a", ""}));
  EXPECT_EQ(file.find_tensor("matrix")->rows(), 2);
  EXPECT_EQ(decode_tensor(*file.find_tensor("vector")), (std::vector{1.5F, -2.0F}));
  EXPECT_EQ(file.find_tensor("absent"), nullptr);
}

TEST_F(ModelFileTest, GettersNameAMissingOrMistypedKey) {
  const ModelFile file = load(small_file());
  EXPECT_EQ(file.metadata().integer("absent", 5), 5);
  EXPECT_TRUE(
      fails_with(kBadModel, "lacks the key absent", [&] { file.metadata().real("absent"); }));
  EXPECT_TRUE(
      fails_with(kBadModel, "hold an integer", [&] { file.metadata().integer("name", 5); }));
}

TEST_F(ModelFileTest, CallsEveryShorterFileTruncated) {
  const std::string whole = small_file();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(rejects(whole.substr(0, size), "is truncated")) << size;
  }
}

TEST_F(ModelFileTest, LimitsTheMemoryOfAllItsMetadata) {
  const std::string texts = u32(GGUF_TYPE_STRING) + u64(1 << 24);
  EXPECT_TRUE(rejects(
      gguf({entry("a", GGUF_TYPE_STRING, text("x")), entry("b", GGUF_TYPE_ARRAY, texts)}, {}),
      "more than 512 MiB of memory"));
  EXPECT_TRUE(rejects("GGUF" + u32(3) + u64(1 << 19) + u64(0), "the number of tensors"));
  EXPECT_TRUE(rejects("GGUF" + u32(3) + u64(0) + u64(1 << 17), "the number of keys"));
}

TEST_F(ModelFileTest, RandomDamageIsRejectedOrLeavesTensorsInsideTheFile) {
  std::mt19937 random(1);
  int rejected = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string contents = small_file();
    char& flipped = contents[random() % contents.size()];
    flipped = static_cast<char>(flipped ^ (1 << random() % 8));
    contents[random() % contents.size()] = static_cast<char>(random());
    try {
      const ModelFile file = load(contents);
      for (const Tensor& kept : file.tensors()) {
        const auto whole = kept.file->bytes();
        EXPECT_GE(kept.bytes.data(), whole.data());
        EXPECT_LE(kept.bytes.data() + kept.bytes.size(), whole.data() + whole.size());
        EXPECT_EQ(kept.row_bytes(), ggml_row_size(kept.type, static_cast<int>(kept.columns())));
      }
    } catch (const Error&) {
      ++rejected;
    }
  }
  EXPECT_GT(rejected, 1000);
}

TEST_F(ModelFileTest, SaysWhatAnotherKindOfFileIs) {
  EXPECT_TRUE(rejects("", "is empty"));
  EXPECT_TRUE(rejects("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"));
  EXPECT_TRUE(rejects("<!doctype html><title>Sign in</title>", "web page"));
  EXPECT_TRUE(rejects(text(R"({"a":{}})"), "is a safetensors file"));
  EXPECT_TRUE(rejects("some other file's contents", "is not a GGUF file"));
  EXPECT_TRUE(rejects("GGUF" + u32(1), "version 1", kUnsupported));
  EXPECT_TRUE(rejects("GGUF" + u32(3 << 24), "big-endian", kUnsupported));
  EXPECT_TRUE(fails_with(kNotFound, "does not exist", [&] { const ModelFile file(folder / "x"); }));
  EXPECT_TRUE(fails_with(kIo, "is a folder", [&] { const ModelFile file(folder.path()); }));
}

TEST_F(ModelFileTest, RejectsBadMetadata) {
  const std::uint64_t huge = std::uint64_t{1} << 62;
  const std::string one = entry("key", GGUF_TYPE_UINT32, u32(1));
  EXPECT_TRUE(rejects("GGUF" + u32(3) + u64(huge) + u64(0), "the number of tensors"));
  EXPECT_TRUE(rejects("GGUF" + u32(3) + u64(0) + u64(huge), "the number of keys"));
  EXPECT_TRUE(rejects(gguf({one, one}, {}), "appears twice"));
  EXPECT_TRUE(rejects(gguf({entry("", GGUF_TYPE_UINT32, u32(1))}, {}), "a key is empty"));
  EXPECT_TRUE(rejects(gguf({entry("a\x1b", GGUF_TYPE_UINT32, u32(1))}, {}), "control character"));
  EXPECT_TRUE(rejects(gguf({entry("key", 99, "")}, {}), "unknown value type 99"));
  EXPECT_TRUE(rejects(gguf({entry("key", GGUF_TYPE_STRING, u64(huge))}, {}), "length of a string"));
  EXPECT_TRUE(rejects(gguf({entry("key", GGUF_TYPE_ARRAY, u32(GGUF_TYPE_UINT8) + u64(huge))}, {}),
                      "length of an array"));
  EXPECT_TRUE(rejects(gguf({entry("key", GGUF_TYPE_ARRAY, u32(GGUF_TYPE_ARRAY))}, {}),
                      "nests arrays", kUnsupported));
  for (const std::uint32_t alignment : {0, 4, 48}) {
    EXPECT_TRUE(rejects(gguf({entry("general.alignment", GGUF_TYPE_UINT32, u32(alignment))}, {}),
                        "power of two"));
  }
}

TEST_F(ModelFileTest, RejectsBadTensors) {
  const std::uint64_t large = std::uint64_t{1} << 32;
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {1, 1, 1, 1, 1})}), "5 dimensions"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {4, 0})}), "extent of zero"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {large, large})}), "impossibly large"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {16, 2}, GGML_TYPE_Q8_0)}), "blocks of 32"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {4}, GGML_TYPE_F32, 4)}), "not aligned"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {16}, GGML_TYPE_F32, -32)}), "truncated"));
  EXPECT_TRUE(
      rejects(gguf({}, {tensor("t", {9}), tensor("u", {1}, GGML_TYPE_F32, 32)}), "overlap"));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {1}), tensor("t", {1}, GGML_TYPE_F32, 32)}), "twice"));
  const std::uint32_t retired_type = 4;
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {32}, retired_type)}), "type id 4", kUnsupported));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {32}, 999)}), "type id 999", kUnsupported));
  EXPECT_TRUE(rejects(gguf({}, {tensor("t", {1}, GGML_TYPE_I32)}), "weight type", kUnsupported));
}

// A model that llama.cpp's own tool has split in three.
class SplitModelTest : public testing::Test {
 protected:
  void SetUp() override {
    write_generated_model(tiny_recipe("llama"), whole);
    split(8, "model");
  }

  void split(int tensors_per_part, const std::string& name) const {
    output_of(fmt::format("'{}' --split-max-tensors {} '{}' '{}'", LLAMA_GGUF_SPLIT,
                          tensors_per_part, whole.string(), (folder / name).string()));
  }

  fs::path part(int number, const std::string& name = "model") const {
    return folder / fmt::format("{}-{:05}-of-00003.gguf", name, number);
  }

  static testing::AssertionResult rejects(const fs::path& path, std::string_view words,
                                          ErrorCode code = kBadModel) {
    return fails_with(code, words, [&] { const ModelFile file(path); });
  }

  TemporaryFolder folder;
  fs::path whole = folder / "whole.gguf";
};

TEST_F(SplitModelTest, AnyPartOpensTheWholeModel) {
  const ModelFile expected(whole);
  for (const int number : {1, 2, 3}) {
    const ModelFile file(part(number));
    EXPECT_EQ(file.path(), part(1));
    EXPECT_EQ(file.metadata().text("general.architecture"), "llama");
    ASSERT_EQ(file.tensors().size(), expected.tensors().size());
    for (const Tensor& original : expected.tensors()) {
      EXPECT_TRUE(std::ranges::equal(file.find_tensor(original.name)->bytes, original.bytes));
    }
  }
}

TEST_F(SplitModelTest, MergedPartsOpenAsOneFile) {
  const fs::path merged = folder / "merged.gguf";
  output_of(
      fmt::format("'{}' --merge '{}' '{}'", LLAMA_GGUF_SPLIT, part(1).string(), merged.string()));
  EXPECT_EQ(ModelFile(merged).tensors().size(), ModelFile(whole).tensors().size());
}

TEST_F(SplitModelTest, NamesAMissingOrRenamedPart) {
  fs::rename(part(2), folder / "renamed.gguf");
  EXPECT_TRUE(rejects(part(1), "model-00002-of-00003.gguf is missing", kNotFound));
  EXPECT_TRUE(rejects(folder / "renamed.gguf", "rename it to end in -00002-of-00003.gguf"));
}

TEST_F(SplitModelTest, RejectsPartsThatDoNotBelong) {
  split(9, "other");
  fs::rename(part(3, "other"), part(3));
  EXPECT_TRUE(rejects(part(1), "hold 19 tensors instead of 21"));
  fs::rename(part(2, "other"), part(3));
  EXPECT_TRUE(rejects(part(1), "is not part 3 of 3"));
}

}  // namespace
}  // namespace cairn
