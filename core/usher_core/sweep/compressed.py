"""Holds many similar manifests in little memory, and never in more than a limit."""

import json
import zlib

from usher_core.model.manifest import Manifest

MAX_ENTRY_BYTES = 8 * 2**10
MAX_BYTES = 12 * 2**20
"""Both after compression. What does not fit is read live, which costs requests and no memory."""

_WINDOW_BITS = 13


class Compressed:
    """Manifests by key, compressed against the first one, which the others mostly repeat."""

    def __init__(self) -> None:
        self._sample = b""
        self._packed: dict[str, list[bytes] | None] = {}
        self._room = MAX_BYTES

    def put(self, key: str, manifest: Manifest) -> None:
        entries = self._packed.setdefault(key, [])
        if entries is None:
            return
        text = json.dumps(manifest, separators=(",", ":")).encode()
        self._sample = self._sample or text[: 2**_WINDOW_BITS]
        packer = zlib.compressobj(wbits=-_WINDOW_BITS, memLevel=5, zdict=self._sample)
        packed = packer.compress(text) + packer.flush()
        if len(packed) > min(MAX_ENTRY_BYTES, self._room):
            self._leave_out(key)
        else:
            entries.append(packed)
            self._room -= len(packed)

    def _leave_out(self, key: str) -> None:
        self._room += sum(map(len, self._packed.get(key) or ()))
        self._packed[key] = None

    def get(self, key: str) -> list[Manifest] | None:
        """None if they were left out."""
        entries = self._packed.get(key, [])
        if entries is None:
            return None
        return [
            json.loads(zlib.decompressobj(wbits=-_WINDOW_BITS, zdict=self._sample).decompress(packed))
            for packed in entries
        ]
