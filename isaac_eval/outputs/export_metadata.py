"""What an export says of itself. docs/outputs.md lists the keys."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Mapping

from isaac_eval.formats.onnx_metadata import OUR_KEYS, read_metadata
from isaac_eval.store.best_record import Verdict
from isaac_eval.store.files import write_bytes

_PREFIX = "isaac_eval."  # of a key of ours whose name another tool has taken
_THEIRS = f"{_PREFIX}kept"


def merged_metadata(ours: Mapping[str, str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Our metadata, with what another tool wrote into the file that is copied or replaced.

    mjlab uses some of the same names for values in another form. Its readers still find those as they were.
    """
    kept = earlier.get(_THEIRS, "").split("\n") if earlier.keys() >= OUR_KEYS else list(earlier)
    theirs = {key: earlier[key] for key in kept if key in earlier}
    renamed = {_PREFIX + key if key in theirs else key: value for key, value in ours.items()}
    return {**theirs, **renamed, **({_THEIRS: "\n".join(theirs)} if theirs else {})}


def our_metadata(content: bytes) -> dict[str, str]:
    """What we wrote into a model, by our own names. Empty for a file of another tool."""
    metadata = read_metadata(content)
    if not metadata.keys() >= OUR_KEYS:
        return {}
    theirs = metadata.get(_THEIRS, "").split("\n")
    return {key.rpartition(_PREFIX)[2]: value for key, value in metadata.items() if key not in theirs}


def gives_verdict(content: bytes, kind: str = "") -> bool:
    """Whether an export holds a verdict, or one of this kind. A search of its bytes spares the scorer loading onnx."""
    return f'{{"kind": "{kind}'.encode() + (b'"' if kind else b"") in content


def replace_verdict(path: Path, verdict: Verdict) -> None:
    """Writes this verdict into an export, unless it is there already."""
    import onnx

    model = onnx.load_from_string(path.read_bytes())
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if metadata.get("verdict") != json.dumps(verdict):
        onnx.helper.set_model_props(model, {**metadata, "verdict": json.dumps(verdict)})
        write_bytes(path, model.SerializeToString())
