"""The text files that LightGBM saves."""
