"""A slow builder of any format, from the rules in docs/sparse.md, and random valid formats."""

import itertools
import math

import numpy as np

from plait.sparse import Dimension, NamedFormats, Tensor, TensorFormat
from plait.sparse import LevelFormat as F
from plait.sparse import LevelProperty as P


def coordinate(level, point):
    return eval(repr(level), {}, point)  # an expression prints as Python


def extent(level, shape):
    if isinstance(level, Dimension):
        return shape[level.name]
    left = shape[level._left.name]
    if level._sign in "+-":
        return max(left + shape[level._right.name] - 1, 0)
    return level._right if level._sign == "%" else -(-left // level._right)


def build(tensor_format, shape, entries):
    """(pos, crd, val) as flat lists for {index: value}, or None if BATCH counts differ."""
    names = [dimension.name for dimension in tensor_format.dimensions]
    levels = list(tensor_format.levels)
    kinds = [k if isinstance(k, tuple) else (k, []) for k in tensor_format.levels.values()]
    extents = [extent(level, dict(zip(names, shape, strict=True))) for level in levels]
    stored = [
        n for n, (kind, _) in enumerate(kinds) if kind in (F.COMPRESSED, F.SINGLETON, F.DELTA)
    ]
    batches = math.prod(e for e, (kind, _) in zip(extents, kinds, strict=True) if kind is F.BATCH)
    keyed = [
        (tuple(coordinate(level, dict(zip(names, index, strict=True))) for level in levels), value)
        for index, value in entries.items()
    ]
    nodes, pos, crd = [sorted(keyed)], [], []
    for n, (kind, extra) in enumerate(kinds):
        ends, coordinates, children = [0], [], []
        repeats = any(p is P.NONUNIQUE for p in (extra if isinstance(extra, list) else [extra]))
        for node in nodes:
            if n not in stored:
                children += [[e for e in node if e[0][n] == x] for x in range(extents[n])]
                continue
            cursor = 0
            width = 1 + (stored[-1] if repeats or kind is F.SINGLETON else n)
            for key, group in itertools.groupby(node, lambda e, width=width: e[0][:width]):
                if kind is F.DELTA:
                    fillers, gap = divmod(key[n] - cursor, 2**extra)
                    coordinates += [2**extra - 1] * fillers + [gap]
                    children += [[]] * fillers
                    cursor = key[n] + 1
                else:
                    coordinates.append(key[n])
                children.append(list(group))
            ends.append(len(children))
        rows = []
        if kind in (F.COMPRESSED, F.DELTA) and batches:
            each = len(nodes) // batches
            rows = [
                [end - ends[b * each] for end in ends[b * each : (b + 1) * each + 1]]
                for b in range(batches)
            ]
            if len({row[-1] for row in rows}) > 1:
                return None
        pos.append([end for row in rows for end in row])
        crd.append(coordinates)
        nodes = children
    return pos, crd, [node[0][1] if node else 0 for node in nodes]


def random_format(random, rank):
    dimensions = [Dimension(name) for name in "abcd"[:rank]]
    batch = random.randrange(1, rank) if rank > 1 and random.random() < 0.15 else 0
    free = random.sample(dimensions[batch:], rank - batch)
    queues, forced = [], {}
    if len(free) > 1 + bool(batch) and random.random() < 0.35:
        a, b = free.pop(), free.pop()
        diagonal, operand = random.choice([a + b, a - b]), random.choice([a, b])
        queues.append([diagonal, operand])
        forced = {diagonal: F.COMPRESSED, operand: F.RANGE}
        if random.random() < 0.15:  # redundant
            queues.append([a // 2, a % 2])
    for dimension in free:
        block = random.choice([0, 0, 0, 1, 2, 3, 4])
        queues.append([dimension // block, dimension % block] if block else [dimension])
        if block and random.random() < 0.1:
            queues.append([dimension])
    levels = dict.fromkeys(dimensions[:batch], F.BATCH)
    if batch:
        levels[queues[-1].pop(0)] = F.DENSE
    chained = False
    while queues := [queue for queue in queues if queue]:
        level = random.choice(queues).pop(0)
        choices = [F.DENSE, F.COMPRESSED, F.COMPRESSED] + [F.SINGLETON] * 5 * chained
        kind = forced.get(level, random.choice(choices + [F.DELTA] * (not any(queues))))
        properties = [p for p in (P.NONUNIQUE, P.UNORDERED) if random.random() < 0.25]
        chained = kind is F.SINGLETON or (kind is F.COMPRESSED and P.NONUNIQUE in properties)
        if kind is F.DELTA:
            kind = (kind, random.choice([1, 2, 9, 32]))
        elif properties and kind in (F.COMPRESSED, F.SINGLETON):
            kind = (kind, properties if properties[1:] else properties[0])
        levels[level] = kind
    return TensorFormat(dimensions, levels)


def dense_tensor(on, array):
    return Tensor.from_levels(NamedFormats.DensedRight(array.ndim), array.shape, {}, {}, on(array))


def layout(on, tensor):
    def flat(array):
        return np.ravel(on.host(array)).tolist()

    levels = range(tensor.num_levels)
    return (
        [flat(tensor.pos(n)) for n in levels],
        [flat(tensor.crd(n)) for n in levels],
        flat(tensor.val),
    )
