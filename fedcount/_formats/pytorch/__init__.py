"""Files of `torch.save` and of TorchScript, read without PyTorch."""
