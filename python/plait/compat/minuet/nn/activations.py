from plait.nn import LeakyReLU, ReLU, ReLU6

__all__ = ["LeakyReLU", "ReLU", "ReLU6"]
