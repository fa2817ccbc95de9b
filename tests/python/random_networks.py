"""Seeded random models of every layer that the engine has, and random clouds to run them on."""

import random

import torch
from torch.nn import functional as F

import plait.compat.spconv.pytorch as spconv
from plait import nn

WIDTHS = (1, 3, 8, 16, 19, 32)
ACTIVATIONS = [
    *(F.relu, F.gelu, F.silu, F.elu, F.selu, F.relu6, F.mish, F.softplus, F.hardtanh),
    *(F.hardswish, F.hardsigmoid, torch.tanh, torch.sigmoid, torch.abs, torch.neg),
    lambda f: F.gelu(f, approximate="tanh"),
    lambda f: F.leaky_relu(f, 0.2),
    lambda f: f.clamp(min=-0.25, max=0.5),
    lambda f: (f.tanh().exp() + 1).log().sqrt().rsqrt() ** 3,
    lambda f: 1 - 2 * f / 3 + 1 / (f.square() + 1),
    lambda f: F.softmax(f, dim=1),
    lambda f: f.log_softmax(-1),
    lambda f: F.normalize(f + 1, dim=1),
    lambda f: f - f.mean(dim=1, keepdim=True) + f.sum(1, keepdim=True).sigmoid(),
    lambda f: f + f.detach().tanh(),
]
IN_PLACE = [
    torch.relu_,
    lambda f: F.leaky_relu(f, inplace=True),
    lambda f: f.mul_(0.5).add_(1),
    lambda f: f.sigmoid_(),
]


def random_cloud(seed, axes, channels, sizes, extent=12, device="cpu", dtype=torch.float64):
    """Features and shuffled indices, [N, 1 + axes], of clouds with up to the given sizes."""
    generator = torch.Generator().manual_seed(seed)
    parts = []
    for cloud, size in enumerate(sizes):
        cells = torch.randperm(extent**axes, generator=generator)[:size]
        columns = [cells // extent**axis % extent for axis in range(axes)]
        parts.append(torch.stack([torch.full_like(cells, cloud), *columns], dim=1))
    indices = torch.cat(parts).int()
    features = torch.randn(len(indices), channels, generator=generator, dtype=torch.float64)
    return features.to(device, dtype), indices.to(device)


class RandomNetwork(torch.nn.Module):
    """Each step makes a tensor from earlier ones. The layers are chosen as they are first needed,
    by a dry run on `example`, so they fit whatever came before."""

    def __init__(self, seed, example, steps=14):
        super().__init__()
        self.layers = torch.nn.ModuleList()
        self.vectors = torch.nn.ParameterList()
        self.steps = []
        torch.manual_seed(seed)
        draw, tensors = random.Random(seed), [example]
        makers = self.makers()
        while len(self.steps) < steps:
            source = max(draw.randrange(len(tensors)) for _ in range(3))
            if step := draw.choice(makers)(draw, tensors, source):
                self.to(example.F.dtype if hasattr(example, "F") else example.features.dtype)
                with torch.no_grad():
                    tensors.append(step(self.eval(), tensors))
                self.steps.append(step)
        self.ending = draw.randrange(4)
        self.early = draw.randrange(1, len(tensors))
        for module in self.modules():
            if isinstance(module, (torch.nn.BatchNorm1d, torch.nn.LayerNorm)):
                for vector in (*module.parameters(), *module.buffers()):
                    if vector.is_floating_point():
                        torch.nn.init.uniform_(vector, 0.5, 1.5)

    def makers(self):
        usual = [self.conv, self.conv, self.unit, self.unit, self.norm, self.pool, self.join]
        return [*usual, self.join, self.pointwise, self.vector, self.gate, self.again]

    def keep(self, layer):
        self.layers.append(layer)
        return len(self.layers) - 1

    # What differs between the interfaces

    @staticmethod
    def features(x):
        return x.F

    @staticmethod
    def on(x, features):
        return x.with_features(features)

    @staticmethod
    def same_rows(a, b):
        return a._levels[-1] is b._levels[-1]

    def conv_layer(self, draw, x):
        narrow, wide = x.F.shape[1], draw.choice(WIDTHS)
        groups = draw.choice([g for g in (1, 1, 1, 4, narrow) if narrow % g == wide % g == 0])
        options = {"bias": draw.random() < 0.5, "groups": groups}
        options["layout"] = draw.choice(["minuet", "minkowski"])
        stride, size = draw.choice([1, 1, 2]), draw.choice([1, 2, 3, 3])
        if stride > 1 and x.stride[0] > 1 and draw.random() < 0.6:
            options["transposed"] = True
        if draw.random() < 0.15 and x.n < 300:
            options["generative"] = True
        elif options.get("transposed") and not any(
            level.stride[0] * 2 == x.stride[0] for level in x._levels
        ):
            options["transposed"] = False
        return nn.SparseConv(x.ndim, narrow, wide, size, stride, draw.choice([1, 1, 2]), **options)

    def norm_layer(self, draw, width):
        options = draw.choice([{}, {}, {"momentum": None}, {"affine": False, "eps": 0.1}])
        return nn.BatchNorm(width, **options)

    def pool_layer(self, draw, x):
        kind = draw.choice([nn.MaxPool, nn.AvgPool, nn.SumPool])
        return kind(x.ndim, draw.choice([2, 3]), draw.choice([1, 2]))

    def pooled(self, x):
        return nn.GlobalAvgPool()(x) + nn.GlobalMaxPool()(x) * nn.GlobalSumPool()(x).tanh()

    # Steps

    def call(self, layer, source):
        number = self.keep(layer)
        return lambda model, tensors: model.layers[number](tensors[source])

    def conv(self, draw, tensors, source):
        return self.call(self.conv_layer(draw, tensors[source]), source)

    def norm(self, draw, tensors, source):
        return self.call(self.norm_layer(draw, self.features(tensors[source]).shape[1]), source)

    def pool(self, draw, tensors, source):
        return self.call(self.pool_layer(draw, tensors[source]), source)

    def unit(self, draw, tensors, source):
        """Convolution, norm, residual and activation, each but the first only sometimes."""
        conv = self.conv_layer(draw, tensors[source]).to(self.features(tensors[source]).dtype)
        with torch.no_grad():
            result = conv(tensors[source])
        first = self.keep(conv)
        norm = self.keep(self.norm_layer(draw, conv.out_channels)) if draw.random() < 0.7 else None
        others = [
            i
            for i, other in enumerate(tensors)
            if self.same_rows(other, result) and self.features(other).shape[1] == conv.out_channels
        ]
        residual, in_place = draw.choice([None, *others]), draw.random() < 0.5
        activation = draw.choice([*IN_PLACE, *ACTIVATIONS[:5], lambda f: f])

        def step(model, tensors):
            y = model.layers[first](tensors[source])
            y = y if norm is None else model.layers[norm](y)
            features = model.features(y).clone()
            if residual is not None and in_place:
                features += model.features(tensors[residual])
            elif residual is not None:
                features = model.features(tensors[residual]) + features
            return model.on(y, activation(features))

        return step

    def again(self, draw, tensors, source):
        """A second use of a norm, whose statistics then change twice."""
        width = self.features(tensors[source]).shape[1]
        fitting = [i for i, m in enumerate(self.layers) if getattr(m, "num_features", 0) == width]
        number = draw.choice(fitting or [None])
        return None if number is None else lambda model, t: model.layers[number](t[source])

    def join(self, draw, tensors, source):
        x = tensors[source]
        other = draw.choice([i for i, y in enumerate(tensors) if self.same_rows(x, y)])
        widths = {self.features(tensors[i]).shape[1] for i in (source, other)}
        functions = [lambda a, b: torch.cat([a, b], dim=1)] if sum(widths) < 40 else []
        if len(widths) == 1 or 1 in widths:
            functions += [torch.add, torch.sub, torch.mul, lambda a, b: a / (b.abs() + 1)]
        if not functions:
            return None
        function = draw.choice(functions)
        return lambda model, t: model.on(
            t[source], function(model.features(t[source]), model.features(t[other]))
        )

    def pointwise(self, draw, tensors, source):
        width = self.features(tensors[source]).shape[1]
        layers = [torch.nn.Linear(width, draw.choice(WIDTHS)), torch.nn.PReLU(width)]
        layer = draw.choice([*layers, torch.nn.LayerNorm(width), torch.nn.Dropout(0)])
        number, activation = self.keep(layer), draw.choice(ACTIVATIONS)
        return lambda model, t: model.on(
            t[source], activation(model.layers[number](model.features(t[source])))
        )

    def vector(self, draw, tensors, source):
        width, number = self.features(tensors[source]).shape[1], len(self.vectors)
        self.vectors.append(torch.randn(draw.choice([(), (width,), (1, width)])))
        function = draw.choice(
            [
                lambda f, v: f * v,
                lambda f, v: v.exp() - f,
                lambda f, v: f / (1 + v**2),
                lambda f, v: (f + v)[:, width // 2 :],
                lambda f, v: torch.cat((f * v).chunk(2, dim=1)[::-1], -1),
            ]
        )
        return lambda model, t: model.on(
            t[source], function(model.features(t[source]), model.vectors[number])
        )

    def gate(self, draw, tensors, source):
        """Squeeze and excitation."""
        width = self.features(tensors[source]).shape[1]
        number = self.keep(torch.nn.Linear(width, width))

        def step(model, tensors):
            x = tensors[source]
            factors = model.layers[number](model.pooled(x)).sigmoid()
            if factors.ndim == 2:
                factors = factors[x.indices[:, 0].long()]
            return model.on(x, model.features(x) * factors)

        return step

    def forward(self, x):
        tensors = [x]
        for step in self.steps:
            tensors.append(step(self, tensors))
        last, early = tensors[-1], tensors[self.early]
        if self.ending == 0:
            return last, tensors[-2], early
        if self.ending == 1:
            return {"logits": self.features(last), "others": [self.pooled(early), tensors[-3], 3]}
        if self.ending == 2:
            return [self.pooled(last), self.grid(early), tensors[-2]]
        return last

    @staticmethod
    def grid(x):
        return x.dense(origin=-64 * x.stride[0], channels_first=False) if x.ndim < 3 else x.F


class RandomSpconvNetwork(RandomNetwork):
    @staticmethod
    def features(x):
        return x.features

    @staticmethod
    def on(x, features):
        return x.replace_feature(features)

    @staticmethod
    def same_rows(a, b):
        return a._coordinate_set() is b._coordinate_set()

    @staticmethod
    def grid(x):
        return x.dense()

    def conv_layer(self, draw, x):
        axes, widths = len(x.spatial_shape), (x.features.shape[1], draw.choice(WIDTHS))
        options = {"bias": draw.random() < 0.5}
        kind = draw.choice(["subm", "subm", "strided", "inverse", "inverse", "transposed"])
        keys = [k for k, step in x.indice_dict.items() if step._outputs is x._coordinate_set()]
        if kind == "inverse" and keys:
            size = x.indice_dict[keys[0]]._window[0]
            options |= {"inverse": True, "indice_key": keys[0]}
            return spconv.conv.SparseConvolution(axes, *widths, size, **options)
        if kind == "strided" and min(x.spatial_shape) > 3:
            window = draw.choice([(3, 2, 1), (2, 2, 0), (3, 1, 0)])
            options["indice_key"] = f"step {len(self.layers)}"
            return spconv.conv.SparseConvolution(axes, *widths, *window, **options)
        if kind == "transposed" and max(x.spatial_shape) < 10:
            return spconv.conv.SparseConvolution(axes, *widths, 3, 2, 1, transposed=True, **options)
        size = draw.choice([1, 3, 3])
        return spconv.conv.SparseConvolution(axes, *widths, size, subm=True, **options)

    def norm_layer(self, draw, width):
        options = draw.choice([{}, {"momentum": None}, {"track_running_stats": False}])
        return spconv.SparseBatchNorm(width, **options)

    def pool_layer(self, draw, x):
        kind = getattr(spconv, f"Sparse{draw.choice(['Max', 'Avg'])}Pool{len(x.spatial_shape)}d")
        return kind(3, draw.choice([1, 2]), 1)

    def pooled(self, x):
        return spconv.SparseGlobalAvgPool()(x) - spconv.SparseGlobalMaxPool()(x)
