"""libllama must tokenise with a converted vocabulary as the tokenizers library does."""

import json

import pytest
from checkpoints import SIZES, convert, edit_json, named_model, output_of, random_model, save
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import GemmaTokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX as QWEN2_WORDS
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN35_WORDS

LLAMA3_WORDS = TikTokenConverter().pattern
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
VOCABULARY_SIZE = 900

WITH_MARKS = "हिन्दी और ภาษาไทย keep their marks"
TRAINING_TEXTS = [
    "Hello, world! The weather in the north is neither hot nor cold.",
    "I'm sure THEY'LL say it's John's, won't they?",
    "In 2024, 1234567 items cost $3.14159 each (up 42%).",
    "def f(x):\n\tif x  >=  10:\r\n        return {'a': [1, 2]}\n\n\n",
    "tabs\t\tand   runs of    spaces   ",
    "naïve café, Straße, Привет, 你好，世界。",
    WITH_MARKS,
    "emoji 👩‍🚀🇳🇿 and symbols ±≠→",
]
TEXTS = [
    *TRAINING_TEXTS,
    "",
    "\n",
    "unseen: ᚠᚢᚦ \x01\x7f \U0010ffff",
    "<s>",
    "unmerged",
    " leading space",
    "<s>user\nHello<think> world</think></s>",
]


def train(pre_tokenizer, alphabet):
    """Merges across every kind of boundary, so that a wrong way of splitting changes the tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 450, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TRAINING_TEXTS, trainer)
    learned = json.loads(tokenizer.to_str())["model"]
    return learned["vocab"], [tuple(pair) for pair in learned["merges"]]


def finish(tokenizer, add_bos):
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in ("<think>", "</think>")])
    if add_bos:
        template = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
        )
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def byte_level(use_regex):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split_by(pattern):
    words = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([words, byte_level(use_regex=False)])


def byte_level_tokenizer(pre_tokenizer, add_bos=False, ignore_merges=False):
    vocabulary, merges = train(byte_level(use_regex=False), pre_tokenizers.ByteLevel.alphabet())
    # No merge makes this word, so only ignore_merges finds it.
    vocabulary["unmerged"] = len(vocabulary)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    return finish(tokenizer, add_bos)


def sentence_piece_tokenizer(normalizer=None, pre_tokenizer=None, words=None):
    vocabulary, merges = train(words or pre_tokenizers.Metaspace(split=False), [])
    for text in ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]:
        vocabulary[text] = len(vocabulary)
    # SentencePiece joins any two tokens that spell a third, in the order of that third.
    merges = [
        (text[:cut], text[cut:])
        for text in ("".join(pair) for pair in merges)
        for cut in range(1, len(text))
        if text[:cut] in vocabulary and text[cut:] in vocabulary
    ]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    return finish(tokenizer, add_bos=True)


TOKENIZERS = {
    "gpt-2": lambda: byte_level_tokenizer(byte_level(use_regex=True)),
    "smollm": lambda: byte_level_tokenizer(
        pre_tokenizers.Sequence([pre_tokenizers.Digits(True), byte_level(use_regex=True)])
    ),
    "qwen2": lambda: byte_level_tokenizer(split_by(QWEN2_WORDS)),
    "qwen35": lambda: byte_level_tokenizer(split_by(QWEN35_WORDS)),
    "llama3": lambda: byte_level_tokenizer(split_by(LLAMA3_WORDS), True, ignore_merges=True),
    "llama3-no-bos": lambda: byte_level_tokenizer(split_by(LLAMA3_WORDS), ignore_merges=True),
    "llama3-merges-only": lambda: byte_level_tokenizer(split_by(LLAMA3_WORDS), True),
    "tekken": lambda: byte_level_tokenizer(split_by(TEKKEN_WORDS), True, ignore_merges=True),
    "sentencepiece": lambda: sentence_piece_tokenizer(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "sentencepiece-no-prefix": lambda: sentence_piece_tokenizer(
        pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    ),
}


def save_with(tokenizer, folder):
    sizes = SIZES | {"vocab_size": VOCABULARY_SIZE, "eos_token_id": tokenizer.token_to_id("</s>")}
    return save(random_model("llama", **sizes), folder, tokenizer)


def assert_same_tokens(gguf, tokenizer, texts):
    lines = output_of("dump_tokens", gguf, *texts).decode().splitlines()
    actual = {text: list(map(int, line.split())) for text, line in zip(texts, lines, strict=True)}
    assert actual == {text: tokenizer.encode(text).ids for text in texts}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_tokens_match_the_tokenizers_library(cairn, tmp_path, kind):
    tokenizer = TOKENIZERS[kind]()
    folder = save_with(tokenizer, tmp_path / "model")
    # libllama's pattern for Tekken leaves combining marks out of words.
    texts = [text for text in TEXTS if (kind, text) != ("tekken", WITH_MARKS)]
    assert_same_tokens(convert(cairn, folder), tokenizer, texts)


@pytest.mark.parametrize("name", ["gemma3", "gemma4-unified"])
def test_gemmas_tokens_match_the_tokenizers_library(cairn, tmp_path, name):
    # libllama's mode for Gemma 4 merges nothing across a line's end, nor does its vocabulary.
    words = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("\n", "isolated"), pre_tokenizers.Metaspace(split=False)]
    )
    steps = GemmaTokenizer().backend_tokenizer
    tokenizer = sentence_piece_tokenizer(steps.normalizer, steps.pre_tokenizer, words)
    tokenizer.add_special_tokens(['<|"|>'])
    model = named_model(name, vocab_size=VOCABULARY_SIZE)
    folder = save(model, tmp_path / "model", tokenizer)
    assert_same_tokens(convert(cairn, folder), tokenizer, [*TEXTS, 'a:<|"|>b c<|"|>'])


def test_merges_may_be_strings_as_in_older_files(cairn, tmp_path):
    def join_merges(contents):
        contents["model"]["merges"] = [" ".join(pair) for pair in contents["model"]["merges"]]

    tokenizer = TOKENIZERS["qwen2"]()
    folder = save_with(tokenizer, tmp_path / "model")
    edit_json(folder / "tokenizer.json", join_merges)
    assert_same_tokens(convert(cairn, folder), tokenizer, TEXTS)
