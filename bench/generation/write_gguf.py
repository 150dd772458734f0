"""Writes a Llama or a Qwen3 as GGUF, with every matrix in Q4_0 and no tokeniser.

Its arguments are a folder as Hugging Face has them, and the file to write.
"""

import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
import transformers

from library import Array

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3}


def describe(writer: gguf.GGUFWriter, config: transformers.PreTrainedConfig) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def pair_rows(weight: Array, head_size: int) -> Array:
    """llama.cpp's Llama rotates neighbours, where Hugging Face's pairs the two halves of a head."""
    return np.swapaxes(weight.reshape(-1, 2, head_size // 2, weight.shape[1]), 1, 2).reshape(weight.shape)


def main() -> None:
    source, output = map(Path, sys.argv[1:])
    config = transformers.AutoConfig.from_pretrained(source)
    writer = gguf.GGUFWriter(output, config.model_type)
    describe(writer, config)

    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    with safetensors.safe_open(source / "model.safetensors", "pt") as file:
        for name in file.offset_keys():
            weight = file.get_tensor(name).float().numpy()
            if config.model_type == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
                weight = pair_rows(weight, config.head_dim)
            kind = gguf.GGMLQuantizationType["Q4_0" if weight.ndim == 2 else "F32"]
            writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weight, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
