"""`--accept GATE[:FILE]`: which failures of one model the user's values admit."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from registry.ci.accepted_before import Earlier
from registry.ci.gates import Failure, gate_message
from registry.reader.discover import Candidate
from registry.records.ci import Acceptance, Gate


@dataclass
class Acceptor:
    acceptances: Sequence[Acceptance]
    model: Candidate
    is_only_model: bool
    has_one_graph: bool

    def judge(self, failures: Sequence[Failure], earlier: Mapping[Failure, Earlier]) -> Gate:
        """`failures` are one gate's. `earlier` has the versions that were recorded with such a failure accepted."""
        settled = {
            failure: earlier[failure].ref
            for failure in failures
            if failure in earlier and earlier[failure].is_same_change
        }
        gate, fresh = failures[0].gate, [failure for failure in failures if failure not in settled]
        if refused := [failure for failure in fresh if not self.admits(failure)]:
            return Gate(gate, _refusal_message(refused, earlier), accept=self._values(refused))
        versions = list(dict.fromkeys(settled.values()))
        return Gate(gate, gate_message(failures), accepted=True, accept=self._values(fresh), accepted_in=versions)

    def admits(self, failure: Failure) -> bool:
        return any(
            gate == failure.gate and (file is None or self._names(file, failure)) for gate, file in self.acceptances
        )

    def log_values(self, failures: Sequence[Failure]) -> list[str]:
        """Returns what the log keeps. Its paths are those within the version, which later checkouts share."""
        values = (
            f"{failure.gate}:{failure.file}"
            if self._needs_file(failure) and (failure.gate, None) not in self.acceptances
            else failure.gate
            for failure in failures
            if self.admits(failure)
        )
        return list(dict.fromkeys(values))

    def _values(self, failures: Sequence[Failure]) -> list[str]:
        return list(dict.fromkeys(map(self._narrowest_value, failures)))

    def _narrowest_value(self, failure: Failure) -> str:
        if not self.is_only_model:  # another model may have a file of the same name
            return f"{failure.gate}:{self._on_disk(failure).as_posix()}"
        return f"{failure.gate}:{failure.file}" if self._needs_file(failure) else failure.gate

    def _needs_file(self, failure: Failure) -> bool:
        return bool(failure.file) and (failure.gate == "files" or not self.has_one_graph)

    def _on_disk(self, failure: Failure) -> Path:
        folder = self.model.path if self.model.bundle else self.model.path.parent
        return folder / failure.file if failure.file else self.model.path

    def _names(self, file: str, failure: Failure) -> bool:
        """True if `file` is the failure's path in the version, or its path on disk, or a folder above that."""
        in_version = posixpath.normpath(file) == (failure.file or self.model.path.name)
        return in_version or Path(os.path.abspath(self._on_disk(failure))).is_relative_to(os.path.abspath(file))


def _refusal_message(refused: Sequence[Failure], earlier: Mapping[Failure, Earlier]) -> str:
    """Names the further change if there is one, since the accepted changes could crowd it out."""
    causes, refs = list[Failure](), set[str]()
    for failure in refused:
        if (version := earlier.get(failure)) and version.further:
            causes += version.further
            refs.add(version.ref)
        else:
            causes.append(failure)
    message = gate_message(causes)
    return f"{message} (a further change since {', '.join(sorted(refs))} was accepted)" if refs else message
