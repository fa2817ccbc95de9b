"""PyTorch's functions on the features: `import MinkowskiEngine.MinkowskiFunctional as MEF`."""

from plait.compat._unsupported import refusing as _refusing
from plait.compat.minkowski._functions import on_features as _on_features

alpha_dropout = _on_features("alpha_dropout")
celu = _on_features("celu")
dropout = _on_features("dropout")
elu = _on_features("elu")
gelu = _on_features("gelu")
glu = _on_features("glu")
hardshrink = _on_features("hardshrink")
hardsigmoid = _on_features("hardsigmoid")
hardswish = _on_features("hardswish")
hardtanh = _on_features("hardtanh")
leaky_relu = _on_features("leaky_relu")
linear = _on_features("linear")
log_softmax = _on_features("log_softmax")
logsigmoid = _on_features("logsigmoid")
normalize = _on_features("normalize")
prelu = _on_features("prelu")
relu = _on_features("relu")
relu6 = _on_features("relu6")
rrelu = _on_features("rrelu")
selu = _on_features("selu")
sigmoid = _on_features("sigmoid")
silu = _on_features("silu")
softmax = _on_features("softmax")
softmin = _on_features("softmin")
softplus = _on_features("softplus")
softshrink = _on_features("softshrink")
softsign = _on_features("softsign")
tanh = _on_features("tanh")
tanhshrink = _on_features("tanhshrink")
threshold = _on_features("threshold")

__getattr__ = _refusing(
    "MinkowskiEngine.MinkowskiFunctional",
    {
        "batch_norm binary_cross_entropy binary_cross_entropy_with_logits cross_entropy "
        "gumbel_softmax hinge_embedding_loss kl_div l1_loss mse_loss multi_margin_loss "
        "multilabel_margin_loss multilabel_soft_margin_loss nll_loss poisson_nll_loss "
        "smooth_l1_loss soft_margin_loss": "torch.nn.functional's on x.F"
    },
)
