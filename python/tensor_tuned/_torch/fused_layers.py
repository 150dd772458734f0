"""Spells out the fused operators that torch.nn's transformer layers use in inference. ONNX has none such."""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING_MASK = 1  # a mask of another type has an entry for each pair of positions


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (
        functional.linear(*own).unflatten(-1, (heads, -1)).transpose(1, 2)
        for own in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = query @ key.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(hidden != 0, -math.inf)
    weights = scores.softmax(-1)

    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_weights else weights


def _encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    attention, (use_gelu, norm_first, epsilon) = arguments[:6], arguments[6:9]
    norms, dense = (arguments[9:11], arguments[11:13]), (arguments[13:15], arguments[15:17])
    mask, mask_type = (*arguments[17:], None, None)[:2]
    activation = functional.gelu if use_gelu else functional.relu
    blocks: tuple[Callable[[Tensor], Tensor], ...] = (
        lambda y: _attention(y, y, y, *attention, mask, False, False, mask_type)[0],  # type: ignore[call-arg]
        lambda y: functional.linear(activation(functional.linear(y, *dense[0])), *dense[1]),
    )
    for block, norm in zip(blocks, norms, strict=True):
        settings = x.shape[-1:], *norm, epsilon
        if norm_first:
            x = x + block(functional.layer_norm(x, *settings))
        else:
            x = functional.layer_norm(x + block(x), *settings)
    return x


DECOMPOSITIONS = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
