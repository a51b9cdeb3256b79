import gzip
import io
import json
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry.reader.disk import DiskFile
from tests.model.building import external, holding, sized, typed, with_initializer, write
from tests.support.models import mlp, weight

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 90387606\n"
MODEL = mlp().SerializeToString()


def zipped(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(member), MODEL[:200])
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(8)


NOT_ONNX = {
    "lfs": (POINTER, "lfs-pointer", "Git LFS pointer", "90,387,606 bytes", "git lfs pull"),
    "lfs-crlf": (POINTER.replace(b"\n", b"\r\n"), "lfs-pointer", "90,387,606 bytes"),
    "empty": (b"", "empty", "is empty"),
    "html": (b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "web-page", "a web page", "raw file"),
    "xml": (b'<?xml version="1.0"?><Error>AccessDenied</Error>', "web-page", "a web page"),
    "zip": (zipped("model.onnx"), "archive", "a zip archive", "Unpack"),
    "gzip": (gzip.compress(MODEL, mtime=0), "archive", "a gzip archive", "Unpack"),
    "tar": (tarfile.TarInfo("model.onnx").tobuf() + bytes(1024), "archive", "a tar archive"),
    "utf-16": ("7767517\n1 1\nInput data 0 1 data\n".encode("utf-16"), "bad-text", "UTF-16 text"),
    "png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(17), "image", "a PNG image"),
    "jpeg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(20), "image", "a JPEG image"),
    "text": (b"Entry not found", "plain-text", "plain text"),
    "blank-line": (b"\n", "plain-text", "plain text"),
    "json-named-onnx": (b'{"irVersion": "8", "graph": {}}', "plain-text", ".json"),
    "onnxtxt-named-onnx": (b"<\n ir_version: 8\n>\ng () => () {}", "plain-text", ".onnxtxt"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(40), "other-format", ".ort", "--attach"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "other-format", "TFLite", "end its name with .tflite"),
    "graphdef": (sized(1, sized(1, b"input") + sized(2, b"Placeholder")), "other-format", "TensorFlow GraphDef"),
    "metagraph": (
        sized(1, sized(2, sized(1, sized(1, b"AddV2"))))
        + sized(2, sized(1, sized(1, b"x") + sized(2, b"Placeholder"))),
        "other-format",
        "MetaGraph",
        "Freeze",
    ),
    "caffe": (sized(1, b"net") + sized(100, sized(1, b"conv1") + sized(2, b"Convolution")), "other-format", "Caffe"),
    "ncnn": (b"7767517\n3 3\nInput data 0 1 data\n", "other-format", "NCNN"),
    "pytorch": (zipped("archive/data.pkl"), "other-format", "PyTorch", "Convert"),
    "pytorch-legacy": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "other-format", "PyTorch"),
    "safetensors": (safetensors(), "other-format", "safetensors", "--attach"),
    "tensor": (weight("w", (3, 3)), "no-graph", "has no graph"),
    "tensor-of-int64": (typed("shape", np.array([8, 3])), "no-graph", "has no graph"),
    "tensor-that-parses-as-a-graph": (typed("", np.array([10, 0])), "no-graph", "has no graph"),
    "bare-graph": (mlp().graph, "no-graph", "has no graph"),
    "zero-filled": (bytes(5000), "not-a-model", "damaged"),
}


@pytest.mark.parametrize("kind", NOT_ONNX)
def test_a_file_that_is_not_a_model_is_identified(kind, refuse, tmp_path):
    content, code, *phrases = NOT_ONNX[kind]
    message = refuse(write(tmp_path / "net.onnx", content), code)
    assert [phrase for phrase in phrases if phrase not in message] == [], message


def test_a_download_cut_short_gives_the_declared_and_the_actual_size(refuse, tmp_path):
    model = mlp()
    model.ClearField("opset_import")  # the graph is then the last field
    message = refuse(write(tmp_path / "net.onnx", MODEL[:100_000]), "truncated")
    assert "truncated" in message and f"{model.ByteSize():,} bytes" in message and "100,000" in message


def test_a_data_file_that_is_an_lfs_pointer(refuse, tmp_path):
    write(tmp_path / "w.bin", POINTER)
    message = refuse(write(tmp_path / "net.onnx", holding(external("w", [4], "w.bin"))), "lfs-pointer")
    assert "w.bin is a Git LFS pointer" in message and "90,387,606" in message and "git lfs pull" in message


def test_every_missing_or_short_data_file_is_named_with_the_size_it_needs(refuse, tmp_path):
    write(tmp_path / "short.bin", bytes(100))
    write(tmp_path / "whole.bin", bytes(16))
    (tmp_path / "dangling.bin").symlink_to("nowhere")
    model = holding(
        external("a", [1000], "gone.bin"),
        external("b", [10], "short.bin", offset=2000),
        external("c", [10], "short.bin"),
        external("d", [4], "whole.bin"),
        external("e", [2], "dangling.bin"),
    )
    message = refuse(write(tmp_path / "net.onnx", model), "missing-data")
    assert "gone.bin is missing (it needs 4,000 bytes)" in message
    assert "short.bin is too short (it has 100 bytes and needs 2,040)" in message
    assert "dangling.bin is missing" in message and "whole.bin" not in message


def test_a_missing_compiled_context(refuse, tmp_path):
    node = helper.make_node("EPContext", [], ["z"], domain="com.microsoft", embed_mode=0, ep_cache_context="npu.bin")
    assert "npu.bin is missing" in refuse(write(tmp_path / "net.onnx", holding(nodes=[node])), "missing-data")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("{root}/outside.bin", "is absolute"),
        ("C:\\models\\w.bin", "is absolute"),
        ("../outside.bin", "leads out"),
        ("sub/../../outside.bin", "leads out"),
        ("..\\outside.bin", "leads out"),
        (".env", "is hidden"),
        ("./.private/w.bin", "is hidden"),
        ("", "is empty"),
        ("file-link", "leads out"),
        ("folder-link/outside.bin", "leads out"),
        ("hidden-link", "hidden file"),
    ],
)
def test_a_location_outside_the_folder_or_hidden_is_not_read(location, cause, refuse, tmp_path, monkeypatch):
    folder = tmp_path / "export"
    for file in (tmp_path / "outside.bin", folder / ".env", folder / ".private/w.bin"):
        write(file, bytes(16))
    for link, target in {"file-link": "../outside.bin", "folder-link": "..", "hidden-link": ".env"}.items():
        (folder / link).symlink_to(target)
    path = write(folder / "net.onnx", holding(external("w", [4], location.format(root=tmp_path))))
    read, original = set(), DiskFile.read
    monkeypatch.setattr(DiskFile, "read", lambda file, *span: read.add(file.path) or original(file, *span))
    message = refuse(path, "unsafe-path")
    assert cause in message and "not read" in message and "onnx.save" in message
    assert read == {path}


def reshaped(tensor, *dims):
    tensor.dims[:] = dims
    return tensor


BAD_TENSORS = {
    "no-data": (TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2, 3]), "has no data"),
    "scalar-without-data": (TensorProto(name="w", data_type=TensorProto.INT64), "has no data"),
    "unknown-type-without-data": (TensorProto(name="w", data_type=99, dims=[2, 3]), "has no data"),
    "short-raw": (reshaped(weight("w", 5), 6), "20 bytes of data where it needs 24"),
    "long-raw": (reshaped(weight("w", 20_000), 6), "80,000 bytes of data where it needs 24"),
    "short-typed": (reshaped(typed("w", np.arange(5)), 6), "5 values of data where it needs 6"),
    "large-short-typed": (reshaped(typed("w", np.arange(50_000)), 50_001), "50,000 values of data where it needs"),
    "wrong-field": (TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1], int64_data=[1]), "has no data"),
    "strings": (reshaped(numpy_helper.from_array(np.array(["a"], object), "w"), 2), "1 strings of data"),
    "negative-dimension": (reshaped(weight("w", 5), -1), "impossible shape"),
    "external-length": (external("w", [4], "w.bin", length=12), "12 bytes of data where it needs 16"),
    "external-offset": (external("w", [4], "w.bin", offset=-4), "offset or length"),
}


@pytest.mark.parametrize("kind", BAD_TENSORS)
def test_a_tensor_whose_data_does_not_fit_its_shape_is_named(kind, refuse, tmp_path):
    tensor, cause = BAD_TENSORS[kind]
    write(tmp_path / "w.bin", bytes(16))
    message = refuse(write(tmp_path / "net.onnx", holding(weight("sound", 20_000), tensor)), "bad-tensor")
    assert "the tensor 'w'" in message and cause in message


@pytest.mark.parametrize("tail", [b"\x80", b"\x80" * 11 + b"\x01"], ids=["unfinished", "overlong"])
def test_a_large_packed_field_with_a_broken_varint(tail, refuse, tmp_path):
    tensor = TensorProto(name="w", data_type=TensorProto.INT64, dims=[70_001]).SerializeToString()
    content = with_initializer(holding(), tensor + sized(7, bytes(70_000) + tail))
    assert "'w' (int64[70001]) has data that cannot be read" in refuse(
        write(tmp_path / "net.onnx", content), "bad-tensor"
    )


@pytest.mark.parametrize(
    "content", [MODEL[:-20], holding(BAD_TENSORS["large-short-typed"][0])], ids=["truncated", "too-few-varints"]
)
def test_a_refusal_does_not_create_the_registry(content, cli, isolated, tmp_path):
    cli("push", write(tmp_path / "net.onnx", content), status=1)
    assert not (isolated / "registry").exists()
