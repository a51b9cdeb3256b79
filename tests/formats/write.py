"""Writes a small registry in today's format, to be kept for ever: python -m tests.formats.write

Run it once for each new format or schema revision. Never write an old fixture again.
"""

import json
import os
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import msgspec
from onnx import numpy_helper

from registry import Registry
from registry.index.migrate import HEAD
from registry.store.layout import FORMAT
from tests.support.models import conv, mlp, save


def fill(registry, folder):
    base = mlp(width=130, layers=1)
    registry.push(base, name="nlp/net", alias="production", tags={"team": "nlp"}, metrics={"f1": 0.5}, message="é")
    weight = base.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.0001, weight.name))
    registry.push(
        save(base, folder / "tuned/model.onnx", external="w.bin"),
        name="nlp/net",
        alias="production",
        parent="nlp/net:1",
    )
    for seed in range(3):
        save(conv(seed), folder / "bundle" / f"part{seed}.onnx")
        (folder / "bundle/tokenizer.json").write_text(json.dumps({"seed": seed}))
        registry.push(folder / "bundle", bundle=True)
    registry.delete("bundle:1")
    registry.gc(older_than=timedelta())
    registry.delete("bundle:2")
    registry.rollback("nlp/net", "production")
    registry.protect("nlp/net", "production")
    registry.tag("nlp/net:2", {"reviewed": "yes"})
    (folder / "ops.txt").write_text("Conv\n")
    registry.add_target("npu", folder / "ops.txt")
    for name in ("kept", "revoked"):
        registry.create_token(name, "read")
    registry.revoke_token("revoked")
    for ref in ("nlp/net:2", "nlp/net:2", "bundle:3"):
        registry.run(ref, record=True)
    registry.describe("nlp/net", description="Ranks tickets", owner="nlp", card="# Net\n")
    for ref in ("nlp/net:2", "bundle:3"):
        registry.yank(ref, "wrong labels")
    registry.unyank("bundle:3")
    for name in ("kept", "removed"):
        registry.add_webhook(name, "http://127.0.0.1:9/hook", events="alias")
    registry.remove_webhook("removed")


def state(registry):
    """What users put in. Graph metadata is left out, since a later release may derive it better."""
    fields = (
        "name",
        "version",
        "digest",
        "files",
        "aliases",
        "tags",
        "metrics",
        "message",
        "parent",
        "protected",
        "pushed_at",
    )
    versions = [
        msgspec.to_builtins(registry.show(f"{hit.name}:{hit.version}")) for hit in registry.search(all_versions=True)
    ]
    snapshot = {
        "versions": [{key: version[key] for key in fields} for version in versions],
        "trash": [f"{hit.name}:{hit.version}" for hit in registry.trash()],
        "log": [[entry.action, entry.model, entry.version] for entry in registry.log()],
        "tokens": [token.name for token in registry.tokens()],
        "targets": [target.name for target in registry.targets() if not target.shipped],
    }
    if runs := [[version["runs"], version["older_runs"]] for version in versions if version["runs"]]:
        snapshot["runs"] = [[[_run_state(run) for run in latest], older] for latest, older in runs]
    later = {
        "about": [msgspec.to_builtins(registry.about(model.name)) for model in registry.models() if model.owner],
        "yanked": [
            [version["name"], version["version"], version["yanked"]] for version in versions if version["yanked"]
        ],
        "webhooks": [[webhook.name, webhook.events] for webhook in registry.webhooks()],
    }
    return json.loads(json.dumps(snapshot | {key: values for key, values in later.items() if values}))


def _run_state(run):
    fields = ("path", "verdict", "outputs", "latency_ms", "load_ms", "peak_bytes")
    graphs = [{key: graph[key] for key in fields} for graph in run["graphs"]]
    return [*(run[key] for key in ("subject", "runtime", "provider", "machine", "recorded_at", "recorded_by")), graphs]


if __name__ == "__main__":
    os.environ["LOGNAME"] = "fixture"
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "registry")
        os.environ |= {"ONNX_REGISTRY_URL": str(kept), "ONNX_REGISTRY_WEBHOOK_HOSTS": "127.0.0.1"}
        with Registry.open(kept) as registry:
            fill(registry, Path(scratch))
            (kept / "expected.json").write_text(json.dumps(state(registry), indent=1))
            shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}-schema-{HEAD}")), "zip", kept)
