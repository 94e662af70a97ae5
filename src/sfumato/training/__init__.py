"""Train networks with PyTorch. Every module here except `config` imports torch.

Attributes of a task that hold parameters, buffers or submodules are keys in checkpoint.pt, and cannot be renamed.
"""
