"""PyTorch files: `torch.save` in all its forms, TorchScript, and exported programs."""
