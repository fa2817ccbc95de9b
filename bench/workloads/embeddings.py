"""Real embeddings, from models that are downloaded from Hugging Face once."""

import ast
import re
import sysconfig
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

SENTENCES = 8192


def token_vectors() -> tuple[NDArray[Any]]:
    """distilgpt2's 50,257 token vectors, of 768 dimensions."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), "np") as weights:
        return (weights.get_tensor("transformer.wte.weight"),)


def sentences() -> list[str]:
    """Distinct sentences from the docstrings of Python's standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    found: dict[str, None] = {}
    for path in sorted(library.glob("*.py")) + sorted(library.glob("[a-z]*/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
                text = " ".join((ast.get_docstring(node) or "").split())
                found.update(dict.fromkeys(re.findall(r"[A-Z][^.]{20,120}\.", text)))
        if len(found) >= SENTENCES:
            break
    return list(found)[:SENTENCES]


def sentence_vectors() -> tuple[NDArray[Any]]:
    """Those sentences through all-MiniLM-L6-v2: the unit means of their tokens' 384 values."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    texts = sorted(sentences(), key=len)
    parts = []
    for first in range(0, len(texts), 32):
        tokens = tokenizer(texts[first : first + 32], padding=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**tokens).last_hidden_state
        parts.append((states * tokens["attention_mask"][..., None]).sum(1))
    return (torch.nn.functional.normalize(torch.cat(parts)).numpy(),)


EMBEDDINGS = {"distilgpt2": token_vectors, "all-MiniLM-L6-v2": sentence_vectors}
