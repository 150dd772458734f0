"""Attention in ONNX, where the exporter's own translation differs from PyTorch.

A query that may attend to no key, as with padding on the left, gives zeros in PyTorch. The exporter gives NaN
or the mean of the values. It also overlooks that PyTorch's CPU kernel takes fewer heads of keys.
"""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import math
from collections.abc import Callable
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops.nn import aten_scaled_dot_product_attention


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if attn_mask is None:
        return aten_scaled_dot_product_attention(query, key, value, None, dropout_p, is_causal, scale, True)

    zero, never = (op.Constant(value=ir.tensor(number, dtype=query.dtype)) for number in (0.0, -math.inf))
    bias = op.Where(attn_mask, zero, never) if attn_mask.dtype == ir.DataType.BOOL else attn_mask
    result = aten_scaled_dot_product_attention(query, key, value, bias, dropout_p, is_causal, scale, True)
    return op.Where(op.Equal(op.ReduceMax(bias, [-1]), never), zero, result)


def _cpu_kernel(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, Any]:
    """Its second result is only for a backward pass."""
    return _attention(query, key, value, attn_mask, dropout_p, is_causal, scale), op.Constant(value_float=0.0)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.scaled_dot_product_attention.default: _attention,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default: _cpu_kernel,
}
