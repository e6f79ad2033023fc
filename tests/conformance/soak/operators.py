"""Plays a Spark operator by itself, with the status writes and the lost ones of the scripted operator."""

import time

from tests.conformance.history import is_live
from tests.conformance.soak.jobs import create_pod
from tests.conformance.soak.kubelet import ref_of
from tests.harness.scripted import ScriptedOperator
from usher_core.model.manifest import dig

_SUBMIT_SECONDS = (0.5, 3)
_OUTCOMES = ("succeeded", "failed")
_REPORTS = {"Running": "running", "Succeeded": "succeeded", "Failed": "failed"}


class Operator(ScriptedOperator):
    """No application has a restart policy, so one whose driver is lost has failed."""

    def __init__(self, ns, jobs, random):
        super().__init__(ns)
        self._jobs, self._random = jobs, random
        self._phases, self._submits_at = {}, {}

    def is_submitting(self, name):
        return name in self._submits_at

    def has_ended(self, name):
        return self._phases.get(name) in _OUTCOMES

    def finish_submissions(self):
        """spark-submit asks for the driver even if the application has been held or deleted meanwhile."""
        for name in [name for name, due in self._submits_at.items() if due <= time.monotonic()]:
            del self._submits_at[name]
            self.finish_submit(name)

    def add_pods(self, name, role, count):
        create_pod(self.ns.admin, self._jobs[name].driver())

    def step(self, stored, driver):
        name, phase = stored["metadata"]["name"], self._phases.get(stored["metadata"]["name"])
        if self.is_submitting(name) or self.has_ended(name) or "deletionTimestamp" in stored["metadata"]:
            return
        submitted = dig(self._jobs[name].stored, "metadata", "generation")
        is_edited = phase not in (None, "stopped") and submitted != stored["metadata"]["generation"]
        if stored["spec"].get("suspend") or is_edited:
            self._delete(driver)
            self._enter("stopped", name)
        elif phase in (None, "stopped"):
            self._submit(name, driver)
        elif not self.hangs(name):
            self._follow(name, driver)

    def _submit(self, name, last_driver):
        if last_driver:
            return
        read = self.begin_submit(name)
        self._jobs[name].stored, self._phases[name] = read, "submitted"
        if not read["spec"].get("suspend"):
            self._submits_at[name] = time.monotonic() + self._random.uniform(*_SUBMIT_SECONDS)

    def _follow(self, name, driver):
        if phase := _REPORTS.get(driver["status"]["phase"]) if driver else "failed":
            # Apache's operator releases the driver. Kubeflow's, which is the one that loses writes, keeps it.
            if driver and not is_live(driver) and not self.statuses.loses_conflicts:
                self._delete(driver)
            self._enter(phase, name)

    def _enter(self, phase, name):
        if self._phases.get(name) != phase:
            self.report(phase, name)
            self._phases[name] = phase

    def _delete(self, driver):
        if driver and "deletionTimestamp" not in driver["metadata"]:
            self.ns.admin.delete(ref_of(driver), None)
