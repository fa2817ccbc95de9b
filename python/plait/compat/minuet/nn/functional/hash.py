from plait.compat.minuet._helpers import simple_hash

__all__ = ["simple_hash"]
