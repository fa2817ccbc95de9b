from torch.nn import Identity

__all__ = ["Identity"]
