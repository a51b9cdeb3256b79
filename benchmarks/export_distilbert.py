"""Exports a sentiment classifier, and one input of 128 tokens, to the given folder. It runs in its own environment."""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXT = "The plot is thin and the ending drags, but the cast is a delight. " * 10

folder = Path(sys.argv[1])
tokens = AutoTokenizer.from_pretrained(NAME)(TEXT, truncation=True, max_length=128, return_tensors="pt")
feed = {name: tokens[name] for name in ("input_ids", "attention_mask")}
torch.onnx.export(
    AutoModelForSequenceClassification.from_pretrained(NAME, attn_implementation="eager").eval(),
    tuple(feed.values()),
    folder / "float32.onnx",
    input_names=list(feed),
    output_names=["logits"],
    dynamic_axes={name: {0: "batch", 1: "sequence"} for name in feed} | {"logits": {0: "batch"}},
    opset_version=17,
    dynamo=False,
)
np.savez(folder / "inputs.npz", **{name: tensor.numpy() for name, tensor in feed.items()})
