#include "quality/calibration_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "base/error.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

Calibration read_text(const std::string& text) {
  const TemporaryFolder folder;
  std::ofstream(folder / "c.json", std::ios::binary) << text;
  return read_calibration(folder / "c.json");
}

TEST(CalibrationFile, ReadsBackWhatWasWritten) {
  for (const Calibration& calibration :
       {Calibration{1.0 / 3, {"a \"model\".gguf", "v1", 2}, 300}, Calibration{20}}) {
    EXPECT_EQ(read_text(format_calibration(calibration)), calibration);
  }
}

TEST(CalibrationFile, OpensVersionOneAsAnEditorSavesIt) {
  EXPECT_EQ(
      read_text("\xEF\xBB\xBF{\"Format\": \"cairn-calibration\", \"version\": 1,\r\n"
                "\"Temperature\": 2, \"fitted_on\": {\"model\": \"m.gguf\", \"rows\": 9}}\r\n"),
      (Calibration{2, {"m.gguf"}, 9}));
}

TEST(CalibrationFile, NamesWhatIsWrong) {
  const std::string start = R"({"format": "cairn-calibration", )";
  for (const auto& fault : std::vector<std::pair<std::string, std::string>>{
           {"{", "c.json: it is not JSON"},
           {R"({"a": )" + std::string(200'000, '[') + std::string(200'000, ']') + R"(, "b": 1})",
            "nests more than 64 levels"},
           {"[]", "give the file that 'cairn calibrate -o' wrote"},
           {start + R"("temperature": 2})", "\"version\" must be"},
           {start + R"("version": 2})", "it has version 2"},
           {start + R"("version": 1})", "\"temperature\" must be a number from 0.05 to 20"},
           {start + R"("version": 1, "temperature": 0})", "\"temperature\" must be"},
           {start + R"("version": 1, "temperature": 2, "fitted_on": {"model": 1}})",
            "\"model\" must be a string"}}) {
    EXPECT_THAT([&] { read_text(fault.first); }, ThrowsMessage<Error>(HasSubstr(fault.second)));
  }
}

TEST(CalibrationFile, WarnsOnlyOfKnownDifferences) {
  const Calibration calibration{2, {"a.gguf", "v1", 1}};
  EXPECT_THAT(calibration_warnings(calibration, calibration.fitted_on), IsEmpty());
  EXPECT_THAT(calibration_warnings(calibration, {}), IsEmpty());
  EXPECT_THAT(calibration_warnings({}, calibration.fitted_on), IsEmpty());
  EXPECT_THAT(
      calibration_warnings(calibration, {"b.gguf", "v2", 2}),
      ElementsAre(HasSubstr(R"(model "a.gguf", not "b.gguf")"),
                  HasSubstr(R"(prompt "v1", not "v2")"), HasSubstr("--stabilize-order 1, not 2")));
}

}  // namespace
}  // namespace cairn
