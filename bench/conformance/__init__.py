"""Whether the generated libraries are right: on ONNX's test cases, on random graphs, and in int8."""
