"""Writes PyTorch's logits in f32 for the start of a text. Its arguments are MODEL TOKENS LENGTH OUTPUT."""

import sys

import numpy as np
import torch
import transformers


def main() -> None:
    source, tokens, length, output = sys.argv[1:]
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    with torch.no_grad():
        np.save(output, model(torch.tensor(np.load(tokens)[None, : int(length)])).logits[0].numpy())


if __name__ == "__main__":
    main()
