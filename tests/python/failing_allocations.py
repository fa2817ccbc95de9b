"""Fails each array allocation of every operation in turn, and prints a line of JSON for each.

It is a program of its own, since the bindings keep a library's allocator from its first use. On a
GPU, scratch memory comes from that allocator too.
"""

import gc
import json
import sys
import time
import traceback
import weakref
from contextlib import suppress
from itertools import count

import numpy as np
import torch

from bench.workloads.operations import every_operation
from plait import _exchange


def on_host(arrays):
    return [array.cpu().numpy() if torch.is_tensor(array) else array for array in arrays]


class Allocations:
    """Stands between Plait and the allocators of NumPy and PyTorch."""

    def __init__(self):
        self.until_failure = -1
        self.alive = weakref.WeakValueDictionary()
        for example in (np.empty(0), torch.empty(0)):
            library = _exchange.library_of(example)
            library.empty = self.watched(library.empty)
            library.direct_empty, library.exchange_table = (None, None), lambda kind: None

    def watched(self, empty):
        def allocate(*request):
            self.until_failure -= 1
            if self.until_failure == 0:
                raise MemoryError
            array, address = empty(*request)
            self.alive[id(array)] = array
            return array, address

        return allocate

    def kept_beyond(self, count):
        """The arrays that are alive, if there are more than `count`. Autograd's thread for a GPU
        lets go of a finished pass only some time after its caller has returned."""
        for _ in range(200):
            if self.count_alive() <= count:
                return []
            time.sleep(0.01)
        return [(array.shape, array.dtype) for array in self.alive.values()]

    def count_alive(self):
        gc.collect()
        return len(self.alive)


def expect_recovery(call, allocations):
    expected = [call() for _ in range(3)][-1]  # by the third call, what it keeps has been made
    expected = [array.copy() for array in expected]
    alive = allocations.count_alive()
    for failing in count(1):
        allocations.until_failure = failing
        with suppress(MemoryError):
            np.testing.assert_equal(call(), expected)
        unreached, allocations.until_failure = allocations.until_failure > 0, -1
        np.testing.assert_equal(call(), expected)
        if unreached:
            break
    assert failing > 1, "no allocation was failed"
    kept = allocations.kept_beyond(alive)
    assert not kept, f"a failed call kept arrays: {alive} were alive, and now these are: {kept}"


def main(device):
    allocations = Allocations()
    array = np.asarray if device == "cpu" else lambda values: torch.from_numpy(values).to(device)
    calls = every_operation(array, device, 300, 0)
    gc.freeze()  # which makes each collection quick
    for name, call in calls.items():
        try:
            expect_recovery(lambda call=call: on_host(call()), allocations)
            outcome = "recovers"
        except Exception:
            outcome = traceback.format_exc()
        allocations.until_failure = -1
        print(json.dumps([name, outcome]), flush=True)
    gc.unfreeze()


if __name__ == "__main__":
    main(sys.argv[1])
