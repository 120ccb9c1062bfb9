"""Converts safetensors checkpoints to int8 ONNX graphs."""
