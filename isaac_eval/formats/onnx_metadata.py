"""The metadata of an ONNX file, and the keys by which one that `isaac-eval export` wrote is known."""

from __future__ import annotations

OUR_KEYS = frozenset({"weights", "checkpoint"})  # every export of ours has these


def read_metadata(content: bytes) -> dict[str, str]:
    """A model's metadata. Empty for a file that is no ONNX model."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return {entry.key: entry.value for entry in onnx.load_from_string(content).metadata_props}
    except DecodeError:
        return {}


def spells_our_keys(content: bytes) -> bool:
    """Whether the bytes hold our keys as protobuf spells them. This spares a scorer loading onnx for its own files."""
    return all(b"\n%c%s\x12" % (len(key), key.encode()) in content for key in OUR_KEYS)
