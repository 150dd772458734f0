"""Writes a small Llama, with some tokens and PyTorch's logits for them.

It is in the folder "model" as safetensors, or with the argument "gguf" in model.gguf, with 8-bit matrices.
"""

import sys

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS, WIDTH, HIDDEN, HEADS, POSITIONS = 40, 32, 64, 2, 64


def write_gguf(net):
    """Also rounds the network's own weights as the file does."""
    import gguf

    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_block_count(1)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(net.config.rms_norm_eps)
    writer.add_vocab_size(TOKENS)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for name, weight in net.state_dict().items():
        kind = gguf.GGMLQuantizationType["Q8_0" if weight.ndim == 2 else "F32"]
        stored = gguf.quantize(weight.numpy(), kind)
        weight.copy_(torch.tensor(gguf.dequantize(stored, kind)))
        if "q_proj" in name or "k_proj" in name:  # GGUF has the rows of each rotated pair side by side
            stored = stored.reshape(HEADS, 2, WIDTH // HEADS // 2, -1).swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), stored, raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=TOKENS,
    hidden_size=WIDTH,
    intermediate_size=HIDDEN,
    num_hidden_layers=1,
    num_attention_heads=HEADS,
    max_position_embeddings=POSITIONS,
    initializer_range=0.2,
)
llama = LlamaForCausalLM(config).eval()
if sys.argv[1:] == ["gguf"]:
    write_gguf(llama)
else:
    llama.save_pretrained("model")

tokens = torch.randint(TOKENS, (1, 11))
np.savez("inputs", input_ids=tokens.numpy())
np.savez("expected", logits=llama(tokens).logits.detach().numpy())
