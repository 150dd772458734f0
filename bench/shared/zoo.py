"""Writes a model of another family, with an input, in ONNX's test layout.

The transformers have their published weights, from Hugging Face. The convolutional networks have seeded ones.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import onnx
import timm
import torch
import transformers

from bench.shared.export import randomise

Inputs = dict[str, torch.Tensor]
TEXT = (
    "A tuner is of no use to someone whose model does not load, so every file should compile as it is. " * 9
)


def export(folder: Path, module: torch.nn.Module, inputs: Inputs, dynamo: bool = True) -> Inputs:
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            str(folder / "model.onnx"),
            input_names=list(inputs),
            dynamo=dynamo,
            verbose=False,
        )
    return inputs


def seeded(folder: Path, network: torch.nn.Module, size: int, dynamo: bool = True) -> Inputs:
    with torch.no_grad():
        randomise(network)
        network.train()(torch.randn(2, 3, size, size))
    return export(folder, network, {"x": torch.randn(1, 3, size, size)}, dynamo)


class UNet(torch.nn.Module):  # type: ignore[misc]
    """Four levels, which go up by transposed convolutions and by interpolation in turn."""

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 128, 256]
        self.down = torch.nn.ModuleList(map(self.block, [3, *widths[:-1]], widths))
        self.up = torch.nn.ModuleList(self.rise(width, level) for level, width in enumerate(widths[:0:-1]))
        self.merge = torch.nn.ModuleList(self.block(width, width // 2) for width in widths[:0:-1])
        self.head = torch.nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def block(before: int, after: int) -> torch.nn.Module:
        layers: list[torch.nn.Module] = []
        for width in before, after:
            layers += [
                torch.nn.Conv2d(width, after, 3, padding=1),
                torch.nn.BatchNorm2d(after),
                torch.nn.ReLU(),
            ]
        return torch.nn.Sequential(*layers)

    @staticmethod
    def rise(width: int, level: int) -> torch.nn.Module:
        if level % 2 == 0:
            return torch.nn.ConvTranspose2d(width, width // 2, 2, stride=2)
        return torch.nn.Sequential(
            torch.nn.Upsample(scale_factor=2, mode="bilinear"), torch.nn.Conv2d(width, width // 2, 1)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level, block in enumerate(self.down):
            x = block(torch.nn.functional.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for rise, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([skip, rise(x)], 1))
        return self.head(x)


class Wrapped(torch.nn.Module):  # type: ignore[misc]
    """Gives a model plain tensors for arguments and results."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., object]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.call(self.model, *inputs)


def tokens(name: str, count: int) -> Inputs:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(TEXT, truncation=True, max_length=count, return_tensors="pt"))


def minilm(folder: Path) -> Inputs:
    shutil.copy(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder)
    inputs = tokens("sentence-transformers/all-MiniLM-L6-v2", 128)
    inputs["attention_mask"][:, 120:] = 0
    return {name: inputs[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def text_encoder(folder: Path, kind: type[transformers.PreTrainedModel], name: str) -> Inputs:
    model, inputs = kind.from_pretrained(name), tokens(name, 128)
    inputs["attention_mask"][:, 120:] = 0
    wrapped = Wrapped(model, lambda m, ids, mask: m(ids, attention_mask=mask).last_hidden_state)
    return export(folder, wrapped, {key: inputs[key] for key in ("input_ids", "attention_mask")})


def dinov2(folder: Path) -> Inputs:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return export(
        folder, Wrapped(model, lambda m, x: m(x).last_hidden_state), {"x": torch.randn(1, 3, 224, 224)}
    )


def vit(folder: Path) -> Inputs:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(folder, Wrapped(model, lambda m, x: m(x).logits), {"x": torch.rand(1, 3, 224, 224) * 2 - 1})


def gpt2(model: torch.nn.Module, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = model(ids, past_key_values=cache, use_cache=True)
    return result.logits, *(
        part for layer in result.past_key_values.layers for part in (layer.keys, layer.values)
    )


def distilgpt2(folder: Path, has_cache: bool) -> Inputs:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    ids = tokens(name, 65)["input_ids"]
    inputs = {"input_ids": ids[:, :-1].clone()}
    if has_cache:
        with torch.no_grad():
            past = gpt2(model, inputs["input_ids"])[1:]
        inputs = {"input_ids": ids[:, -1:].clone()} | {
            f"past_{n}": part.contiguous() for n, part in enumerate(past)
        }
    return export(folder, Wrapped(model, gpt2), inputs)


def whisper(folder: Path) -> Inputs:
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    spectrum = {"x": torch.rand(1, 80, 3000) * 2 - 1}
    return export(folder, Wrapped(encoder, lambda m, x: m(x).last_hidden_state), spectrum)


MODELS: dict[str, Callable[[Path], Inputs]] = {
    "resnet50_v2": lambda folder: seeded(folder, timm.create_model("resnetv2_50"), 299, dynamo=False),
    "efficientnet_b0": lambda folder: seeded(folder, timm.create_model("efficientnet_b0"), 224),
    "unet": lambda folder: seeded(folder, UNet(), 256, dynamo=False),
    "minilm": minilm,
    "vit_base": vit,
    "distilgpt2_prompt": lambda folder: distilgpt2(folder, False),
    "distilgpt2_step": lambda folder: distilgpt2(folder, True),
    "whisper_encoder": whisper,
    "distilbert": lambda folder: text_encoder(
        folder, transformers.DistilBertModel, "distilbert/distilbert-base-uncased"
    ),
    "bert_base": lambda folder: text_encoder(folder, transformers.BertModel, "google-bert/bert-base-uncased"),
    "t5_encoder": lambda folder: text_encoder(folder, transformers.T5EncoderModel, "google-t5/t5-small"),
    "dinov2_small": dinov2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    partial = arguments.folder.with_suffix(".partial")
    (partial / "test_data_set_0").mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    for number, (name, value) in enumerate(MODELS[arguments.name](partial).items()):
        tensor = onnx.numpy_helper.from_array(value.numpy(), name)
        onnx.save_tensor(tensor, partial / f"test_data_set_0/input_{number}.pb")
    partial.rename(arguments.folder)


if __name__ == "__main__":
    main()
