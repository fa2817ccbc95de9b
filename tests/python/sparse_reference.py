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
    left = shape[level.expression1.name]
    if level.operator in "+-":
        return max(left + shape[level.expression2.name] - 1, 0)
    return level.expression2 if level.operator == "%" else -(-left // level.expression2)


def kinds_of(tensor_format):
    return [k if isinstance(k, tuple) else (k, []) for k in tensor_format.levels.values()]


def stripe(levels, path, shape):
    """The coordinates of the RANGE level under `path` for which its diagonal is in the tensor."""
    along = levels[len(path)]
    diagonal, number = next(
        (level, x)
        for level, x in zip(levels, path, strict=False)
        if getattr(level, "operator", "%") in "+-"
        and along in (level.expression1, level.expression2)
    )
    across = diagonal.expression2 if along == diagonal.expression1 else diagonal.expression1
    pairs = itertools.product(range(shape[along.name]), range(shape[across.name]))
    return [x for x, y in pairs if coordinate(diagonal, {along.name: x, across.name: y}) == number]


def structured(present, count):
    spare = (x for x in itertools.count() if x not in present)
    if len(present) > count:
        return None
    return sorted([*present, *itertools.islice(spare, count - len(present))])


def jagged(present, offset):
    if min(present, default=offset) < offset:
        return None
    return range(offset, max(present, default=-1) + 1)


def build(tensor_format, shape, entries):
    """(pos, crd, val) as flat lists for {index: value}, or None if the format cannot hold them."""
    names = [dimension.name for dimension in tensor_format.dimensions]
    levels, kinds = list(tensor_format.levels), kinds_of(tensor_format)
    shape = dict(zip(names, shape, strict=True))
    extents = [extent(level, shape) for level in levels]
    stored = [n for n, (kind, _) in enumerate(kinds) if kind not in (F.DENSE, F.BATCH, F.RANGE)]
    batches = math.prod(e for e, (kind, _) in zip(extents, kinds, strict=True) if kind is F.BATCH)
    keyed = [
        (tuple(coordinate(level, dict(zip(names, index, strict=True))) for level in levels), value)
        for index, value in entries.items()
    ]
    nodes, pos, crd = [((), sorted(keyed))], [], []  # a node is its path and its entries
    for n, (kind, extra) in enumerate(kinds):
        ends, lows, coordinates, children = [0], [], [], []
        repeats = any(p is P.NONUNIQUE for p in (extra if isinstance(extra, list) else [extra]))
        for path, node in nodes:
            if kind in (F.COMPRESSED, F.SINGLETON, F.DELTA):
                cursor = 0
                width = 1 + (stored[-1] if repeats or kind is F.SINGLETON else n)
                for key, group in itertools.groupby(node, lambda e, width=width: e[0][:width]):
                    if kind is F.DELTA:
                        fillers, gap = divmod(key[n] - cursor, 2**extra)
                        coordinates += [2**extra - 1] * fillers + [gap]
                        children += [((), [])] * fillers
                        cursor = key[n] + 1
                    else:
                        coordinates.append(key[n])
                    children.append((key[: n + 1], list(group)))
            else:
                present = {key[n] for key, _ in node}
                if kind is F.STRUCTURED:
                    slots = structured(present, extra)
                    coordinates += slots or []
                elif kind is F.CONST_OFFSET:
                    slots = jagged(present, extra)
                elif kind is F.VAR_OFFSET:
                    coordinates.append(min(present, default=0))
                    slots = jagged(present, coordinates[-1])
                elif extra is False:
                    slots = stripe(levels, path, shape)
                    lows.append(slots[0])
                else:
                    slots = range(extents[n])
                if slots is None:
                    return None
                children += [((*path, x), [e for e in node if e[0][n] == x]) for x in slots]
            ends.append(len(children))
        rows = []
        has_pos = kind in (F.COMPRESSED, F.DELTA, F.CONST_OFFSET, F.VAR_OFFSET) or extra is False
        if has_pos and batches:
            each = len(nodes) // batches
            rows = [
                [end - ends[b * each] for end in ends[b * each : (b + 1) * each + 1]]
                for b in range(batches)
            ]
            if len({row[-1] for row in rows}) > 1:
                return None
        if extra is False:
            starts = [start for row in rows for start in row[:-1]]
            rows = [[start - low for start, low in zip(starts, lows, strict=True)]]
        pos.append([end for row in rows for end in row])
        crd.append(coordinates)
        nodes = children
    return pos, crd, [node[0][1] if node else 0 for _, node in nodes]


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


def random_format_of_any_kind(random, rank):
    """A random format in which some levels may be STRUCTURED, offsets or compact. Unlike those of
    random_format, it may refuse a tensor even without BATCH levels."""
    plain = random_format(random, rank)
    levels, kinds = plain.levels, [None, *(kind for kind, _ in kinds_of(plain)), None]
    may_be_offset = random.random() < 0.5
    for n, level in reversed([*enumerate(levels, 1)]):
        before, kind, after = kinds[n - 1 : n + 2]
        operator = getattr(level, "operator", "?")
        is_bound = F.BATCH in (before, kind) or after is F.SINGLETON or operator in "+-"
        if kind is F.RANGE or is_bound:
            may_be_offset = False
            if kind is F.RANGE:
                levels[level] = (F.RANGE, random.random() < 0.25)
        elif may_be_offset:
            offset = (F.CONST_OFFSET, random.choice([0, 0, 0, 1]))
            levels[level], kinds[n] = random.choice([F.VAR_OFFSET, offset]), None
            may_be_offset = random.random() < 0.5
        elif random.random() < 0.35:
            count = random.randint(1, level.expression2 if operator == "%" else 6)
            levels[level], kinds[n] = (F.STRUCTURED, count), None
    return TensorFormat(plain.dimensions, levels)


def entries_of(array):
    return {tuple(index.tolist()): array[tuple(index)].item() for index in np.argwhere(array)}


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
