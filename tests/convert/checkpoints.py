"""Makes small Hugging Face checkpoints, and runs Cairn's programs on them."""

import json
import subprocess
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "tests"

# No size is a power of two, and the embedding has more rows than the tokenizer has tokens.
SIZES = {
    "vocab_size": 283,
    "hidden_size": 72,
    "intermediate_size": 104,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 192,
    "rms_norm_eps": 0.01,
    "eos_token_id": 0,
}


def random_model(model_type, **settings):
    """A model in which every tensor matters: the default initialisation hides most of them."""
    config = AutoConfig.for_model(model_type, **settings)
    loader = AutoModelForImageTextToText if "vision_config" in settings else AutoModelForCausalLM
    model = loader.from_config(config).eval().requires_grad_(False)
    torch.manual_seed(1)
    for name, values in model.named_parameters():
        if name.endswith("A_log"):
            values.normal_(-2, 1)
        elif "norm" in name:
            values.add_(torch.randn_like(values), alpha=0.3)
        elif values.dim() == 1:
            values.normal_(0, 0.5)
        else:
            values.normal_(0, values.shape[-1] ** -0.5)
    for name, values in model.named_buffers():
        if name.endswith("layer_scalar"):
            values.uniform_(0.5, 1.5)
    return model


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({text: index for index, text in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def save(model, folder, tokenizer=None, **options):
    model.save_pretrained(folder, **options)
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    return folder


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


def convert(cairn, folder, tag="F32"):
    result = cairn("pull", f"{folder}:{tag}", env={"XDG_CACHE_HOME": folder.parent / "cache"})
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.splitlines()[-1])


def output_of(program, *arguments):
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout
