"""Exports DistilBERT, in an environment of its own: classifier|pair FOLDER.

`classifier` is the sentiment classifier with one input of 128 tokens; `pair` is that classifier and its base.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE = "distilbert/distilbert-base-uncased"
TUNED = f"{BASE}-finetuned-sst-2-english"
TEXT = "The plot is thin and the ending drags, but the cast is a delight. " * 10

what, folder = sys.argv[1], Path(sys.argv[2])
tokens = AutoTokenizer.from_pretrained(TUNED)(TEXT, truncation=True, max_length=128, return_tensors="pt")
feed = {name: tokens[name] for name in ("input_ids", "attention_mask")}


def export(name: str, file: str) -> None:
    torch.manual_seed(0)  # the base has no classifier, and gets a random one
    torch.onnx.export(
        AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager").eval(),
        tuple(feed.values()),
        folder / file,
        input_names=list(feed),
        output_names=["logits"],
        dynamic_axes={name: {0: "batch", 1: "sequence"} for name in feed} | {"logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if what == "pair":
    export(BASE, "base.onnx")
    export(TUNED, "tuned.onnx")
else:
    export(TUNED, "float32.onnx")
    np.savez(folder / "inputs.npz", **{name: tensor.numpy() for name, tensor in feed.items()})
