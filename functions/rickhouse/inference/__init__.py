"""Embedders and cross-encoders: local ONNX models, embedding APIs, and model downloads."""
