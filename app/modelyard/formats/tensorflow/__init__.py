"""TensorFlow SavedModels, frozen graphs and checkpoints."""
