"""A description's expressions, applied to one job."""

from collections.abc import Mapping
from typing import Any, Self

from usher_core.kinds.described.description import Description
from usher_core.kinds.described.expressions import EvaluationError, Expression
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest, with_value


class Evaluation:
    """Evaluates a description's expressions on one job. A failure is an InvalidJob that names the field."""

    def __init__(self, description: Description, job: Manifest, pods: list[Manifest] | None = None) -> None:
        self._description = description
        self._variables: dict[str, Any] = {}
        self._failed: dict[str, InvalidJob] = {}
        job = with_value(job, ("metadata", "managedFields"), None)
        self._scope: Mapping[str, Any] = {"object": job, "variables": self._variables, "pods": pods or []}

    @classmethod
    def of_spec(cls, description: Description, job: Manifest) -> Self:
        """Return an evaluation that has the description's variables, and not the job's status.

        A size that followed the status would change under a running job.
        """
        evaluation = cls(description, with_value(job, ("status",), None))
        evaluation._define_variables()
        return evaluation

    def entries(self, expression: Expression) -> dict[str, str]:
        return {str(key): str(value) for key, value in self(expression).items()}

    def _define_variables(self) -> None:
        """Evaluate the description's variables in order.

        A variable's failure is raised only when an expression needs it, so that a refusal can come first.
        """
        for name, expression in self._description.variables.items():
            try:
                self._variables[name] = self(expression)
            except InvalidJob as invalid:
                self._failed[name] = invalid

    def __call__(self, expression: Expression) -> Any:
        try:
            return expression.evaluate(self._scope)
        except EvaluationError as fault:
            if fault.missing_key in self._failed:
                raise self._failed[fault.missing_key] from None
            field = next(
                name for name, known in self._description.expressions().items() if known is expression
            )
            raise InvalidJob(
                f"The description of {self._description.resource.kind} cannot evaluate {field} for this "
                f"job: {fault}.",
                "Correct the job, or have the description allow for it.",
            ) from None
