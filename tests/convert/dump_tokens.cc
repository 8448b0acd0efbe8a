// Tokenises each text with libllama, special tokens included, and prints a line of ids for it.

#include <llama.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: dump_tokens MODEL.gguf TEXT...\n", stderr);
    return 2;
  }
  llama_model_params options = llama_model_default_params();
  options.vocab_only = true;
  const std::unique_ptr<llama_model, decltype(&llama_model_free)> model(
      llama_model_load_from_file(argv[1], options), llama_model_free);
  if (model == nullptr) {
    return 1;
  }
  for (const char* text : std::span(argv + 2, argv + argc)) {
    const int length = static_cast<int>(std::strlen(text));
    // A space is three bytes once SentencePiece has marked it.
    const int room = 3 * length + 8;
    std::vector<llama_token> tokens(room);
    const int count = llama_tokenize(llama_model_get_vocab(model.get()), text, length,
                                     tokens.data(), room, true, true);
    for (int index = 0; index < count; ++index) {
      std::printf("%d ", tokens[index]);
    }
    std::putchar('\n');
  }
}
