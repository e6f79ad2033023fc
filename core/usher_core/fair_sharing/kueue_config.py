"""Kueue's ConfigMap, with the record of what Usher replaced in it."""

import json
from dataclasses import dataclass
from functools import cached_property

from usher_core.fair_sharing.block import fingerprint
from usher_core.fair_sharing.config_file import ConfigFile, NotEditable
from usher_core.fair_sharing.names import CONFIG_FILE, ORIGINAL_ANNOTATION, RESTART_ANNOTATION
from usher_core.model.manifest import Manifest, dig, digest
from usher_core.model.names import Action
from usher_core.model.resources import Ref
from usher_core.rules.steps import Patch, Write


@dataclass(frozen=True)
class KueueConfig:
    ref: Ref
    manifest: Manifest

    @property
    def version(self) -> str:
        """An ID for this state of the ConfigMap, and for the restart that overwriting it calls for."""
        return digest([self.manifest["metadata"][key] for key in ("uid", "resourceVersion")])

    @property
    def pending_restart(self) -> str | None:
        return self._annotation(RESTART_ANNOTATION)

    @property
    def has_record(self) -> bool:
        return self._annotation(ORIGINAL_ANNOTATION) is not None

    def has_block(self, block: Manifest) -> bool:
        return fingerprint(self._file.block) == fingerprint(block)

    def apply(self, block: Manifest) -> Write:
        original = self._original()
        record = {
            "entry": self._file.entry if original is None else original,
            "replacedBy": fingerprint(block),
        }
        return self._rewrite(Action.WRITE_CONFIG, self._file.with_block(block), json.dumps(record))

    def restore(self) -> Write:
        original = self._original()
        text = self._file.text if original is None else self._file.with_entry(original)
        return self._rewrite(Action.RESTORE_CONFIG, text, None)

    def clear_restart(self) -> Write:
        return self._write(Action.SETTLE_RESTART, {"metadata": {"annotations": {RESTART_ANNOTATION: None}}})

    @cached_property
    def _file(self) -> ConfigFile:
        text = dig(self.manifest, "data", CONFIG_FILE)
        if text is None:
            raise NotEditable("there is no such key")
        return ConfigFile.parse(text)

    def _original(self) -> str | None:
        """Return what Usher's block replaced, or None if the block is another's, as after a Helm upgrade."""
        if (written := self._annotation(ORIGINAL_ANNOTATION)) is None:
            return None
        try:
            record = json.loads(written)
        except ValueError:
            record = None
        if not isinstance(entry := dig(record, "entry"), str):
            raise NotEditable(f"the annotation {ORIGINAL_ANNOTATION} is damaged, and has to be removed")
        # The comment survives an edit by hand, and the fingerprint survives a tool that drops comments.
        is_ours = self._file.has_comment or fingerprint(self._file.block) == dig(record, "replacedBy")
        return entry if is_ours else None

    def _rewrite(self, action: Action, text: str, record: str | None) -> Write:
        """Write the file, the original block and the pending restart at once, so no crash parts them."""
        annotations = {ORIGINAL_ANNOTATION: record}
        if fingerprint(ConfigFile.parse(text).block) != fingerprint(self._file.block):
            annotations[RESTART_ANNOTATION] = self.version
        return self._write(action, {"metadata": {"annotations": annotations}, "data": {CONFIG_FILE: text}})

    def _write(self, action: Action, patch: Manifest) -> Write:
        return Write(
            action, Patch(self.ref, self.manifest["metadata"]["resourceVersion"], patch), refusable=True
        )

    def _annotation(self, name: str) -> str | None:
        value: str | None = dig(self.manifest, "metadata", "annotations", name)
        return value
