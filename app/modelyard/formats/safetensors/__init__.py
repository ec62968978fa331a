"""safetensors files: a JSON header, then the values."""
