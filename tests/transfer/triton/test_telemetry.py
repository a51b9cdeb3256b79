"""onnxruntime reports to its makers unless a variable is set before it is imported."""

from tests.support.models import mlp


def test_the_load_for_a_triton_layout_has_telemetry_off(registry, cli, tmp_path, monkeypatch):
    registry.push(mlp(), name="m")
    (tmp_path / "onnxruntime.py").write_text(
        f"import os; open({str(tmp_path / 'seen')!r}, 'w').write(os.environ.get('ORT_DISABLE_TELEMETRY', ''))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    cli("pull", "m", "--layout", "triton", "-o", str(tmp_path / "models"))
    assert (tmp_path / "seen").read_text() == "1"
