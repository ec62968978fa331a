"""Packed chunks: taking them from clients, giving them to clients, and packing what is plain."""
