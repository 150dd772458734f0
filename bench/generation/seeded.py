"""Writes a Qwen3 of 1.0B parameters with seeded weights: Qwen3-1.7B's sizes, and half of its layers.

Its arguments are a folder with a tokeniser of no more tokens, and the folder to write.
"""

import sys
from pathlib import Path

import safetensors.torch
import torch
import transformers

CONFIG = transformers.Qwen3Config(
    architectures=["Qwen3ForCausalLM"],
    vocab_size=151936,
    hidden_size=2048,
    intermediate_size=6144,
    num_hidden_layers=14,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    max_position_embeddings=8192,
    rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    tie_word_embeddings=True,
    bos_token_id=1,
    eos_token_id=2,
    pad_token_id=2,
    dtype="bfloat16",
)


def draw(shape: torch.Size) -> torch.Tensor:
    """A norm's scales, or a matrix."""
    values = torch.empty(shape)
    return (values.uniform_(0.5, 1.5) if len(shape) == 1 else values.normal_(0, 0.02)).bfloat16()


def main() -> None:
    tokeniser, folder = map(Path, sys.argv[1:])
    CONFIG.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tokeniser).save_pretrained(folder)

    with torch.device("meta"):
        model = transformers.Qwen3ForCausalLM(CONFIG)
    torch.manual_seed(1)
    weights = {name: draw(weight.shape) for name, weight in model.named_parameters()}
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main()
