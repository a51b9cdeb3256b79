"""Results of runs, as a client might report them."""

from registry.protocol.requests import RecordRun
from registry.records.run import GraphRun, Latency, Run, RunProblem


def graph_run(path, verdict="runs", message="It does not load."):
    if verdict == "runs":
        return GraphRun(path, verdict, latency_ms=Latency(1.5, 2.5), load_ms=30.0, peak_bytes=50_000_000)
    return GraphRun(path, verdict, [RunProblem("problem", message, "runs" if verdict == "fails" else None)])


def reported(*graphs, machine="Linux x86_64, 2 cores"):
    return Run("/home/me/model.onnx", "onnxruntime 1.20.0", "CPUExecutionProvider", machine, list(graphs))


def record(registry, ref, verdict="runs", message="It does not load.", **setup):
    """Records one verdict for every graph that `ref` names."""
    version = registry.show(ref)
    run = reported(*(graph_run(graph.path, verdict, message) for graph in version.graphs), **setup)
    return registry._backend.call(RecordRun(ref, version.digest, run))
