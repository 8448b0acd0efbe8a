#include "prefix/disk/slot_file.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/error.h"
#include "prefix/disk/sections.h"
#include "prefix/disk/state_bytes.h"

namespace cairn {
namespace {

constexpr std::string_view kMagic = "CAIRNSLT";
constexpr std::uint64_t kSlotVersion = 1;
constexpr std::size_t kMostTokens = std::size_t{1} << 24;
constexpr std::size_t kMostSaltBytes = kMiB;

struct ListedState {
  std::uint64_t length = 0;
  std::uint64_t role = 0;
};

// Whether the page is full in the state before, and so is in the file already.
bool is_inherited(const HeldPage& page, const SequenceState& previous) {
  return page.index < previous.length() / kPageTokens && previous.pages(page.kind)[page.index];
}

SavedSlot read_tokens(SectionReader& reader, const std::string& name, const SlotFormat& format) {
  reader.expect_start(kMagic, kSlotVersion);
  const std::string vocabulary = reader.read(kChecksumBytes);
  SavedSlot slot;
  slot.salt = reader.list<std::string>(kMostSaltBytes);
  slot.tokens = reader.list<std::vector<Token>>(kMostTokens);
  reader.end_section();
  if (vocabulary != format.vocabulary) {
    fail(ErrorCode::kInvalidArgument,
         "{:?} was saved with another vocabulary; restore it with the model that saved it", name);
  }
  if (std::ranges::any_of(slot.tokens, [&](Token token) {
        return token < 0 || std::cmp_greater_equal(token, format.vocabulary_size);
      })) {
    reader.reject("a token is outside the vocabulary");
  }
  if (slot.tokens.size() >= format.context) {
    fail(ErrorCode::kContextOverflow,
         "{:?} holds {} tokens, too many for a context of {}; raise -c", name, slot.tokens.size(),
         format.context);
  }
  return slot;
}

std::vector<SavedPlace> read_places(SectionReader& reader, std::size_t tokens) {
  const auto listed = reader.list<std::vector<ListedState>>(tokens);
  reader.end_section();
  std::vector<SavedPlace> places;
  for (const auto& [length, role] : listed) {
    if (length <= (places.empty() ? 0 : places.back().length) || length > tokens ||
        role > static_cast<std::uint64_t>(StateRole::kBoundary)) {
      reader.reject("its list of states makes no sense");
    }
    places.push_back({length, static_cast<StateRole>(role)});
  }
  return places;
}

void read_states(SectionReader& reader, const SlotFormat& format, const AllocateState& allocate,
                 LoadedSlot& loaded) {
  SavedSlot& slot = loaded.slot;
  const std::string key = reader.read(kChecksumBytes);
  loaded.places = read_places(reader, slot.tokens.size());
  if (!loaded.places.empty() && key != format.key) {
    fail(ErrorCode::kUnsupported,
         "its states are for another model, cache setting, release or instruction set");
  }
  const SequenceState none;
  for (const auto& [length, role] : loaded.places) {
    const SequenceState& previous = slot.states.empty() ? none : slot.states.back().state;
    const std::size_t padded = format.layout.recurrent_bytes();
    if (format.layout.sequence_bytes(length) - padded + stored_recurrent_bytes(format.layout) >
        reader.size()) {
      reader.reject("it ends too early");
    }
    SequenceState state = allocate(std::span(slot.tokens).first(length), previous);
    for (const HeldPage& page : held_pages(state)) {
      if (!is_inherited(page, previous)) {
        reader.read(page.memory->data(), page.memory->size());
      }
    }
    read_recurrent(reader, format.layout, state);
    reader.end_section();
    slot.states.push_back({std::move(state), role});
  }
}

// Clients choose the name, and the folder may also hold the model or the API keys. llama-server's
// slot files may go, and so may a file that a crash left empty or zeroed.
void refuse_to_replace_other_file(const Folder& folder, const std::string& name) {
  if (!folder.facts(name)) {
    return;
  }
  constexpr std::string_view kLlamaMagic = "qsgg";
  std::string start(kMagic.size(), '\0');
  if (!folder.open_to_read(name).read_at(0, start)) {
    fail_to("read", folder.path() / name, errno);
  }
  start.resize(start.find_last_not_of('\0') + 1);  // npos + 1 is 0.
  if (!kMagic.starts_with(start) && !start.starts_with(kLlamaMagic)) {
    fail(ErrorCode::kInvalidArgument, "{:?} exists and is not a slot file; choose another name",
         name);
  }
}

}  // namespace

std::size_t write_slot_file(const Folder& folder, const std::string& name, const SavedSlot& slot,
                            const SlotFormat& format) {
  if (slot.tokens.size() > kMostTokens || slot.salt.size() > kMostSaltBytes) {
    fail(ErrorCode::kInvalidArgument, "a slot file holds at most {} tokens and {} bytes of salt",
         kMostTokens, kMostSaltBytes);
  }
  refuse_to_replace_other_file(folder, name);
  AtomicFile file = folder.replace(name);
  SectionWriter writer(file);
  writer.write(kMagic);
  writer.number(kSlotVersion);
  writer.write(format.vocabulary);
  writer.list(slot.salt);
  writer.list(slot.tokens);
  writer.end_section();

  std::vector<ListedState> listed;
  for (const auto& [state, role] : slot.states) {
    ensure(state.length() > (listed.empty() ? 0 : listed.back().length) &&
               common_length(state.tokens(), slot.tokens) == state.length(),
           "a slot's states are ever longer prefixes of its tokens");
    listed.push_back({state.length(), static_cast<std::uint64_t>(role)});
  }
  writer.write(format.key);
  writer.list(listed);
  writer.end_section();

  const SequenceState none;
  const SequenceState* previous = &none;
  for (const SavedState& saved : slot.states) {
    for (const HeldPage& page : held_pages(saved.state)) {
      if (!is_inherited(page, *previous)) {
        writer.write(clean_copy(format.layout, page));
      }
    }
    write_recurrent(writer, format.layout, saved.state);
    writer.end_section();
    previous = &saved.state;
  }
  file.commit();
  return writer.written();
}

LoadedSlot read_slot_file(const Folder& folder, const std::string& name, const SlotFormat& format,
                          const AllocateState& allocate) {
  SectionReader reader(folder, name);
  LoadedSlot loaded;
  loaded.slot = read_tokens(reader, name, format);
  try {
    read_states(reader, format, allocate, loaded);
  } catch (const Error& error) {
    loaded.shortfall = error.what();
  }
  loaded.bytes_read = reader.position();
  return loaded;
}

}  // namespace cairn
