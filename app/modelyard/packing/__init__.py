"""Lossless packing of chunks, alone or as the difference from another. The client packs too."""
