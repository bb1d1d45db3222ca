"""Writes a model as an ONNX graph. Importing any of its modules needs onnx."""
