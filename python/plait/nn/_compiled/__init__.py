"""`plait.nn.compile`: it records a model as a graph, which the C++ engine runs.

`trace` runs the model once on symbols. Plait's layers tell the `recorder` what they do,
`torch_mode` and `torch_ops` do that for PyTorch's operations, and `graph` writes the text that the
engine reads. `module` keeps the traces, and `guards` tell which of them still describes the model.

Within torch.export and torch.compile(fullgraph=True), `in_graph` calls the engine as `custom_op`.
`plan` records the model for that, and `watch` makes torch.compile notice when the model changes.
"""
