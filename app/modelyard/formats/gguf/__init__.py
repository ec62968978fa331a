"""GGUF files, as llama.cpp reads them: metadata, a table of tensors, then the values."""
