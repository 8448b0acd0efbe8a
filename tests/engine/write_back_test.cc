// Which states the store is given, and that its faults stay its own.

#include <set>

#include "engine/engine.h"
#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

using Lengths = std::multiset<std::size_t>;

// Notes the length of each state that it is given, and keeps none.
class ForgetfulStore final : public StateStore {
 public:
  // With null, every write throws.
  explicit ForgetfulStore(Lengths* written) : written_(written) {}

  std::size_t find(const std::string& salt, std::span<const Token>) override {
    if (salt == "faulty") {
      fail(ErrorCode::kIo, "on cue");
    }
    return 0;
  }
  std::unique_ptr<PendingState> read(const std::string&, std::span<const Token>,
                                     const SequenceState&, const AllocateState&) override {
    return nullptr;
  }
  void write(const std::string&, SequenceState state) override {
    if (written_ == nullptr) {
      throw std::bad_alloc();
    }
    written_->insert(state.length());
  }
  std::size_t pending_writes() const override { return 0; }
  void wait_for_write() override {}
  StoreCounters counters() const override { return {}; }

 private:
  Lengths* written_;
};

class WriteBackTest : public SchedulerTest {
 protected:
  WriteBackTest() { program.state.recurrent_floats = {16}; }

  void ask(const std::string& question) {
    const Generation generation =
        submit(std::string(200, 's') + question, 1, {.hints = {.boundary = 200}});
    run_until_idle();
  }
  Lengths written_when_idle() {
    written.clear();
    scheduler->tiers().write_back();
    return std::exchange(written, {});
  }

  Lengths written;
};

TEST_F(WriteBackTest, TheStoreHearsAgainOfAStateThatIsUsedInMemory) {
  start({}, std::make_unique<ForgetfulStore>(&written));
  ask("aaa");
  EXPECT_EQ(written_when_idle(), (Lengths{200, 202}));
  EXPECT_EQ(written_when_idle(), Lengths{});
  ask("bbbb");
  EXPECT_EQ(written_when_idle(), (Lengths{200, 203}));
}

TEST_F(WriteBackTest, AShutdownOffersWhatTheStoreMayHaveLost) {
  start({}, std::make_unique<ForgetfulStore>(&written));
  ask("aaa");
  written_when_idle();
  scheduler->tiers().write_back_all();
  EXPECT_EQ(written, (Lengths{200, 202}));
}

TEST_F(WriteBackTest, AStateThatCannotBeKeptFailsNoRequest) {
  start({.prefix = {.bytes = 0}}, std::make_unique<ForgetfulStore>(nullptr));
  Generation generation = submit("aaa", 3);
  run_until_idle();
  EXPECT_EQ(generation.finish().text, "bcd");
}

TEST_F(WriteBackTest, TheEngineOutlivesAStoreThatThrows) {
  Engine engine(backend, tokenizer, {}, std::make_unique<ForgetfulStore>(nullptr));
  Request request;
  request.prompt = {'a', 'a'};
  request.max_tokens = 1;
  request.cache.salt = "faulty";
  EXPECT_THROW(engine.submit(request).finish(), Error);
  request.cache.salt = "";
  EXPECT_EQ(engine.submit(request).finish().text, "b");
}

}  // namespace
}  // namespace cairn
