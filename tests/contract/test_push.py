import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from registry import BadInput, Conflict, NotFound, TooLarge
from tests.support.models import conv, mlp, save

WEIGHT = 160 * 160 * 4


def roles(version):
    return {file.path: file.role for file in version.files}


def test_first_push_is_version_one_named_after_the_file(registry, tmp_path):
    path = save(mlp(), tmp_path / "My Model (1).onnx")
    pushed = registry.push(path)
    assert (pushed.name, pushed.version, pushed.created, pushed.path) == ("my-model-1", 1, True, str(path))
    assert pushed.bytes == pushed.new_bytes == path.stat().st_size
    (file,) = registry.show("my-model-1").files
    assert (file.path, file.sha256) == (path.name, hashlib.sha256(path.read_bytes()).hexdigest())


def test_names_of_any_script_keep_their_first_spelling_and_ignore_case(registry):
    spellings = {"NLP/Bert": "nlp/BERT", "Straße": "STRASSE", "हिन्दी": "हिन्दी", "caf\u00e9": "CAFE\u0301", "7": "7"}
    for first, other in spellings.items():
        registry.push(conv(1), name=first)
        pushed = registry.push(conv(2), name=other)
        assert (pushed.name, pushed.version) == (first, 2)
    assert {model.name for model in registry.models()} == set(spellings)


def test_bad_names_and_labels_are_refused_and_store_nothing(registry, refused):
    for name in ("", "a/b/c", "a b", "a:1", "../a", "/a", "...", "a\0", "a\udc80", "x" * 129):
        with refused(BadInput, "bad-name"):
            registry.push(conv(), name=name)
    for options, kind, code in [
        ({"alias": "latest"}, BadInput, "bad-alias"),
        ({"alias": "12"}, BadInput, "bad-alias"),
        ({"tags": {"a=b": "c"}}, BadInput, "bad-key"),
        ({"tags": {"a": "b\0"}}, BadInput, "bad-tag"),
        ({"tags": {"a": "b" * 2001}}, TooLarge, "too-large"),
        ({"metrics": {"loss": float("nan")}}, BadInput, "bad-metric"),
        ({"metrics": {"loss": "low"}}, BadInput, "bad-metric"),
        ({"message": "m" * 10_001}, TooLarge, "too-large"),
        ({"parent": "nobody:1"}, NotFound, "no-such-model"),
        ({"attach": "no-such-file.txt"}, NotFound, "no-such-file"),
    ]:
        with refused(kind, code):
            registry.push(conv(), name="net", **options)
    assert registry.models() == []


def test_derived_name_is_refused_for_another_signature_from_another_place(registry, tmp_path, refused):
    registry.push(save(conv(), tmp_path / "a/model.onnx"))
    unrelated = save(mlp(width=4), tmp_path / "b/model.onnx")
    for dry_run in (True, False):
        with refused(Conflict, "name-taken", "--name model"):
            registry.push(unrelated, dry_run=dry_run)
    assert registry.push(unrelated, name="model").version == 2


def test_derived_name_is_accepted_from_the_same_place_or_with_the_same_signature(registry, tmp_path):
    registry.push(save(conv(), tmp_path / "a/model.onnx"))
    assert registry.push(save(mlp(width=4), tmp_path / "a/model.onnx")).version == 2
    assert registry.push(save(mlp(1, width=4, batch="n"), tmp_path / "b/model.onnx")).version == 3


def test_pushing_the_latest_again_labels_it_and_makes_no_version(registry):
    first = registry.push(conv(), name="net", tags={"team": "a", "kept": "yes"}, message="first")
    again = registry.push(conv(), name="net", tags={"team": "b"}, metrics={"f1": 0.5}, alias="staging", message="again")
    assert (again.version, again.digest, again.created, again.new_bytes) == (1, first.digest, False, 0)
    shown = registry.show("net:staging")
    assert (shown.tags, shown.metrics, shown.message) == ({"team": "b", "kept": "yes"}, {"f1": 0.5}, "first")
    assert registry.versions("net").total == 1


def test_pushing_older_files_again_makes_a_new_latest(registry):
    first, _, reverted = (registry.push(conv(seed), name="net") for seed in (1, 2, 1))
    assert (reverted.version, reverted.created, reverted.new_bytes, reverted.digest) == (3, True, 0, first.digest)
    assert registry.show("net").version == 3


def test_labels_message_and_parent_are_kept(registry):
    registry.push(conv(1), name="base", alias="production")
    registry.push(
        conv(2),
        name="tuned",
        alias=["Staging", "canary", "staging"],
        tags={"Team": "vision", "note": "two\nlines", "epochs": 3},
        metrics={"accuracy": np.float32(0.5)},
        message="more data",
        parent="BASE:production",
    )
    shown = registry.show("tuned")
    assert shown.aliases == ["canary", "staging"]
    assert shown.tags == {"Team": "vision", "note": "two\nlines", "epochs": "3"}
    assert (shown.metrics, shown.message, shown.parent) == ({"accuracy": 0.5}, "more data", "base:1")


def test_dry_run_predicts_the_push_and_changes_nothing(registry):
    registry.push(mlp(layers=1), name="net", alias="staging")
    predicted = registry.push(mlp(layers=2), name="net", alias="staging", dry_run=True)
    assert registry.show("net").version == registry.show("net:staging").version == 1
    assert registry.push(mlp(layers=2), name="net", alias="staging") == predicted


def test_model_in_memory_needs_a_name_and_comes_back_as_serialised(registry, refused):
    with refused(BadInput, "bad-name", "name="):
        registry.push(conv())
    with refused(BadInput, "bad-input", "type bytes"):
        registry.push(conv().SerializeToString(), name="net")
    registry.push(conv(), name="net")
    assert Path(registry.pull("net").path).read_bytes() == conv().SerializeToString()


def test_weights_are_stored_once_whether_inline_external_or_renamed(registry, tmp_path):
    registry.push(mlp(), name="inline")
    renamed = mlp()
    renamed.graph.initializer[0].name = renamed.graph.node[0].input[1] = "a-longer-name"
    for pushed in (
        registry.push(save(mlp(), tmp_path / "external.onnx", external="weights.bin")),
        registry.push(renamed, name="renamed"),
    ):
        assert pushed.new_bytes == pushed.bytes - 2 * WEIGHT
    deeper = registry.push(mlp(layers=3), name="deeper")
    assert deeper.new_bytes == deeper.bytes - 2 * WEIGHT > WEIGHT


def test_same_graph_file_with_other_data_is_a_new_version(registry, tmp_path):
    path = save(mlp(), tmp_path / "net.onnx", external="weights.bin")
    first = registry.push(path)
    (tmp_path / "weights.bin").write_bytes(bytes(2 * WEIGHT))
    second = registry.push(path)
    assert (second.version, second.created) == (2, True)
    assert second.digest != first.digest


def test_progress_rises_to_its_total(registry):
    updates = []
    registry.push(mlp(), name="net", progress=lambda done, total: updates.append((done, total)))
    assert updates == sorted(updates)
    assert updates[-1][0] == updates[-1][1]


def test_attachments_keep_their_place_beside_the_model_and_hidden_files_stay_out(registry, tmp_path):
    path = save(conv(), tmp_path / "export/net.onnx")
    for name in ("export/docs/card.md", "export/ignored.txt", "labels.txt", "words/vocab.txt", "words/.env"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    registry.push(path, attach=[tmp_path / "export/docs/card.md", tmp_path / "labels.txt", tmp_path / "words"])
    attached = dict.fromkeys(["docs/card.md", "labels.txt", "words/vocab.txt"], "attachment")
    assert roles(registry.show("net")) == {"net.onnx": "graph"} | attached


def test_hidden_and_clashing_attachments_are_refused(registry, tmp_path, refused):
    for name in (".env", "a/card.md", "b/card.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with refused(BadInput, "unsafe-path"):
        registry.push(conv(), name="net", attach=tmp_path / ".env")
    with refused(BadInput, "duplicate-path"):
        registry.push(conv(), name="net", attach=[tmp_path / "a/card.md", tmp_path / "b/card.md"])


def test_folder_gives_a_model_of_each_file_and_says_what_it_left_out(registry, tmp_path):
    zoo = tmp_path / "zoo"
    for name in ("minilm/onnx/model.onnx", "vision/resnet/Small.ONNX", "model.onnx", ".git/a.onnx", "venv/b.onnx"):
        save(conv(), zoo / name)
    save(mlp(), zoo / "big.onnx", external="big.data")
    (zoo / "venv/pyvenv.cfg").touch()
    (zoo / "notes.txt").touch()
    report = registry.push_all(zoo, tags={"from": "zoo"})
    assert {pushed.name for pushed in report.pushed} == {"minilm", "vision-resnet-small", "zoo", "big"}
    assert {Path(path).name for path in report.left_out} == {".git", "venv", "notes.txt"}
    assert report.failed == []
    assert registry.search("tag:from=zoo").total == 4


def test_paths_that_fail_do_not_stop_the_others(registry, tmp_path):
    zoo = tmp_path / "zoo"
    for name in ("twin.onnx", "twin/model.onnx", "good.onnx", "taken.onnx"):
        save(conv(), zoo / name)
    (tmp_path / "empty").mkdir()
    registry.push(mlp(width=4), name="taken")
    report = registry.push_all([tmp_path / "absent.onnx", tmp_path / "empty", zoo])
    assert [pushed.name for pushed in report.pushed] == ["good"]
    assert {Path(failed.path).name: failed.code for failed in report.failed} == {
        "absent.onnx": "no-such-file",
        "empty": "no-models",
        "twin.onnx": "name-clash",
        "model.onnx": "name-clash",
        "taken.onnx": "name-taken",
    }


def test_folder_of_several_models_is_not_one_model_without_bundle(registry, bundle):
    with pytest.raises(BadInput, match="--bundle"):
        registry.push_all(bundle, name="whisper")
    with pytest.raises(BadInput, match="bundle=True"):
        registry.push(bundle)


def test_bundle_is_one_version_with_every_graph_indexed(registry, bundle):
    (bundle / ".env").write_text("secret")
    assert registry.push(bundle, bundle=True).name == "whisper"
    assert roles(registry.show("whisper")) == {
        "onnx/decoder.onnx": "graph",
        "onnx/encoder.onnx": "graph",
        "onnx/encoder.data": "data",
        "tokenizer.json": "attachment",
    }
    assert [hit.name for hit in registry.search("op:Relu op:Tanh")] == ["whisper"]


def test_concurrent_pushes_each_get_their_own_number(registry):
    models = [mlp(doc_string=str(index)) for index in range(8)]  # their weights are the same chunks
    with ThreadPoolExecutor(8) as pool:
        pushes = list(pool.map(lambda model: registry.push(model, name="net", alias="last"), models))
    assert sorted(pushed.version for pushed in pushes) == list(range(1, 9))
    assert registry.show("net:last").version == 8
    for model, pushed in zip(models, pushes, strict=True):
        assert Path(registry.pull(f"net:{pushed.version}").path).read_bytes() == model.SerializeToString()


def test_concurrent_pushes_of_one_model_make_one_version(registry):
    with ThreadPoolExecutor(4) as pool:
        pushes = list(pool.map(lambda _: registry.push(mlp(), name="net"), range(4)))
    assert sorted((pushed.version, pushed.created) for pushed in pushes) == [(1, False)] * 3 + [(1, True)]
