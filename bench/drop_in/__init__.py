"""What a user of ONNX Runtime or PyTorch gets by changing one line."""
