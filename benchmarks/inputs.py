"""The models that are measured. Each is made once, in a process of its own, and kept."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import SCALE, WORK, fresh, run

_INPUTS = "inputs" if SCALE == 1 else f"inputs-{SCALE:g}"
_MAKERS: dict[str, Callable[[Path], None]] = {}


def model(name: str) -> Path:
    """The folder of the named input, which is made on first use."""
    if not (WORK / _INPUTS / name).exists():
        run(sys.executable, "-m", "benchmarks.inputs", name)
    return WORK / _INPUTS / name


def _maker(make: Callable[[Path], None]) -> Callable[[Path], None]:
    _MAKERS[make.__name__] = make
    return make


@_maker
def real(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), folder / "model.onnx")
    if SCALE < 1:
        _shrink(folder / "model.onnx", SCALE, folder)


def _shrink(file: Path, share: float, folder: Path) -> None:
    """Writes a model of the file's first weights that fit in that share of its size."""
    import onnx
    from onnx import helper

    loaded, room, kept = onnx.load(file), share * file.stat().st_size, []
    for tensor in loaded.graph.initializer:
        if tensor.ByteSize() <= room:
            room -= tensor.ByteSize()
            kept.append(tensor)
    nodes = [helper.make_node("Identity", [tensor.name], [f"{tensor.name}.out"]) for tensor in kept]
    outputs = [helper.make_tensor_value_info(f"{tensor.name}.out", tensor.data_type, tensor.dims) for tensor in kept]
    loaded.graph.CopyFrom(helper.make_graph(nodes, "part", [], outputs, kept))
    onnx.save(loaded, folder / file.name)


@_maker
def real_again(folder: Path) -> None:
    """The same weights in another order, with another header."""
    import onnx

    loaded = onnx.load(model("real") / "model.onnx")
    loaded.doc_string = "exported again"
    loaded.graph.initializer.sort(key=lambda tensor: tensor.name[::-1])
    onnx.save(loaded, folder / "model.onnx")


@_maker
def real_external(folder: Path) -> None:
    import onnx

    loaded = onnx.load(model("real") / "model.onnx")
    onnx.save(loaded, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")


@_maker
def real_tuned(folder: Path) -> None:
    """Every weight moved by about 2%."""
    import numpy as np
    import onnx
    from onnx import numpy_helper

    loaded, random = onnx.load(model("real") / "model.onnx"), np.random.default_rng(0)
    for tensor in loaded.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and (values := numpy_helper.to_array(tensor)).size > 8:
            moved = values + random.standard_normal(values.shape, np.float32) * (0.02 * values.std())
            tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
    onnx.save(loaded, folder / "model.onnx")


@_maker
def distilbert(folder: Path) -> None:
    """A sentiment classifier, its dynamic int8 form, and one input in our format and in Polygraphy's."""
    import numpy as np
    from onnxruntime.quantization import quantize_dynamic
    from polygraphy.json import save_json

    _export("classifier", folder)
    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx")
    save_json([dict(np.load(folder / "inputs.npz"))], str(folder / "inputs.json"))


@_maker
def sst2(folder: Path) -> None:
    """A real, light fine-tune: DistilBERT before and after its training on SST-2."""
    _export("pair", folder)
    if SCALE < 1:
        for file in list(folder.iterdir()):
            _shrink(file, SCALE, folder)


@_maker
def sst2_part(folder: Path) -> None:
    """40 MB of each of the two, for a slow link."""
    for file in model("sst2").iterdir():
        _shrink(file, 0.15, folder)


def _export(what: str, folder: Path) -> None:
    # Polygraphy imports torch wherever it is installed, which would slow it down.
    with tempfile.TemporaryDirectory(dir=WORK) as environment:
        python = Path(environment, "bin/python")
        run(sys.executable, "-m", "venv", environment)
        run(python, "-m", "pip", "install", "onnx", "torch~=2.14.0", "transformers~=5.27.0")
        run(python, "-m", "benchmarks.export_distilbert", what, folder)


@_maker
def shapes(folder: Path) -> None:
    """Graphs in which every node looks like many others, each before and after some edits."""
    import onnx

    from benchmarks.graphs import look_alikes

    for size in (5000, 50_000):
        for shape, length in (("chain", size), ("branches", 5)):
            for variant in "ab":
                onnx.save(look_alikes(size, length, edited=variant == "b"), folder / f"{shape}-{size}-{variant}.onnx")


@_maker
def deep(folder: Path) -> None:
    """100,000 nodes with 20,000 small tensors; the same with other weights; and with one more node."""
    import onnx

    from benchmarks import graphs

    first, tuned = (graphs.weights(20_000, 8, seed=seed) for seed in (0, 1))
    onnx.save(graphs.deep(first), folder / "first.onnx")
    onnx.save(graphs.deep(tuned), folder / "tuned.onnx")
    onnx.save(graphs.deep(first, inserted=True), folder / "inserted.onnx")


@_maker
def formats(folder: Path) -> None:
    """One matrix of 100 MB in each format. They differ, so that no push finds its chunks already stored."""
    import numpy as np

    from benchmarks.graphs import chain, weights, write
    from tests.support import caffe, ncnn, tensorflow, tflite

    random, width = np.random.default_rng(1), round(5000 * SCALE**0.5)
    for name, writer in (("TFLite", tflite), ("TensorFlow", tensorflow), ("Caffe", caffe), ("NCNN", ncnn)):
        (folder / name).mkdir()
        writer.small_model(folder / name, random.standard_normal((width, width), np.float32) * np.float32(0.02))
    (folder / "ONNX").mkdir()
    write(chain(weights(1, width)), folder / "ONNX")


@_maker
def one_gb(folder: Path) -> None:
    _external_chain(folder, 4)


@_maker
def two_gb(folder: Path) -> None:
    _external_chain(folder, 8)


@_maker
def huge(folder: Path) -> None:
    """3 GB of external data."""
    _external_chain(folder, 12)


@_maker
def over_4_gib(folder: Path) -> None:
    """A data file that needs zip64 for its size, and an attachment after it that needs zip64 for its offset."""
    _external_chain(folder, 17)
    (folder / "tokenizer.json").write_text("{}")


def _external_chain(folder: Path, layers: int) -> None:
    """Each layer has 256 MB."""
    import numpy as np
    from onnx import TensorProto

    from benchmarks.graphs import chain, write

    weights, random, width = [], np.random.default_rng(0), round(8000 * SCALE**0.5)
    with open(folder / "model.onnx.data", "wb") as data:
        for index in range(layers):
            tensor = TensorProto(
                name=f"w{index}", data_type=TensorProto.FLOAT, dims=[width, width], data_location=TensorProto.EXTERNAL
            )
            for key, value in {
                "location": "model.onnx.data",
                "offset": data.tell(),
                "length": width * width * 4,
            }.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write((random.standard_normal((width, width), np.float32) * np.float32(0.02)).data)
            weights.append(tensor)
    write(chain(weights), folder)


@_maker
def small(folder: Path) -> None:
    """2,000 models of a few kilobytes, no two with the same weights."""
    import onnx

    from benchmarks.graphs import chain, weights

    for index in range(2000):
        onnx.save(chain(weights(2 + index % 5, 8 + index % 23, seed=index)), folder / f"small-{index}.onnx")


if __name__ == "__main__":
    staging = fresh(f"{_INPUTS}/{sys.argv[1]}.partial")
    if sys.argv[1] in _MAKERS:
        _MAKERS[sys.argv[1]](staging)
    else:
        from benchmarks.odd_inputs import write_odd

        kind, _, scale = sys.argv[1].rpartition("-")
        write_odd(kind, int(scale), staging)
    staging.rename(staging.with_suffix(""))
