"""ONNX models, with their weights inside or in external data files."""
