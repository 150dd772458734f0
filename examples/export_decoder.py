"""Exports a Hugging Face language model as ONNX, with its cache of keys and values as inputs and outputs.

The file takes `input_ids` and `past_key_values.*`, and gives `logits` and `present.*`. Positions follow from
the cache's length. It needs torch, transformers and onnxscript.
"""

import argparse
from pathlib import Path

import torch
import transformers


class Decoder(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives the cache as plain tensors: each layer's keys, and then its values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache()
        for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(*pair, layer)
            # `update` has joined them to empty tensors, which would be a copy in the exported graph.
            cache.layers[layer].keys, cache.layers[layer].values = pair

        logits = self.model(ids, past_key_values=cache, use_cache=True).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def export(model: torch.nn.Module, path: Path) -> None:
    # The exporter takes a size of 1 for fixed, and may take two equal sizes for the same one.
    cache = model(torch.zeros(1, 5, dtype=torch.int64), use_cache=True).past_key_values
    past = [part for layer in cache.layers for part in (layer.keys, layer.values)]
    names = [f"{layer}.{part}" for layer in range(len(cache.layers)) for part in ("key", "value")]

    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Decoder(model).eval(),
        (torch.zeros(1, 3, dtype=torch.int64), past),
        str(path),
        input_names=["input_ids", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=({1: "tokens"}, [{2: "past"}] * len(past)),
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("output", type=Path, help="the weights go beside it, in OUTPUT.data")
    arguments = parser.parse_args()

    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    with torch.no_grad():
        export(model, arguments.output)


if __name__ == "__main__":
    main()
