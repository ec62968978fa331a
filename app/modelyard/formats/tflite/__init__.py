"""TensorFlow Lite (LiteRT) models, which are FlatBuffers."""
