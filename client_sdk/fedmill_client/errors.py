"""One tree of errors. The server raises them, sends them as problem documents, and the SDK raises them again.

Each class has the stable ``code`` of its problem document and the HTTP ``status`` that carries it.
"""

from typing import ClassVar


class FedmillError(Exception):
    """Anything that fedmill refuses or cannot do. ``detail`` names the cause, and ``tensor`` any that is at fault."""

    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500
    retry_after: float = 0
    """The seconds that the coordinator asked us to wait."""

    def __init__(self, detail: str, *, tensor: str | None = None) -> None:
        super().__init__(detail)
        self.detail, self.tensor = detail, tensor


class Unauthenticated(FedmillError):
    """The token is missing, unknown, expired or revoked."""

    code, status = "unauthenticated", 401


class Forbidden(FedmillError):
    """The token is good, but not for this."""

    code, status = "forbidden", 403


class UnknownRoute(FedmillError):
    """The coordinator has no such route: its URL is wrong, or it is of an older release."""

    code, status = "unknown_route", 404


class NotFound(FedmillError):
    """Nothing has that name."""

    code, status = "not_found", 404


class Conflict(FedmillError):
    """The request is well formed, but the present state rules it out."""

    code, status = "conflict", 409


class AlreadyExists(Conflict):
    """The name is taken."""

    code = "already_exists"


class TooLate(Conflict):
    """The task was closed before its answer arrived."""

    code = "too_late"


class AlreadyAnswered(Conflict):
    """The task has a different answer already."""

    code = "already_answered"


class RunOver(FedmillError):
    """The run has ended and has no task left for this site."""

    code, status = "run_over", 410


class Pruned(FedmillError):
    """The record is there, but its tensors were not kept."""

    code, status = "pruned", 410


class TooLarge(FedmillError):
    """The request passes a limit on size."""

    code, status = "too_large", 413


class BadRange(FedmillError):
    """The byte range lies outside the file."""

    code, status = "bad_range", 416


class Invalid(FedmillError):
    """The input is wrong, and sending it again will not help."""

    code, status = "invalid", 422


class InvalidSpec(Invalid):
    """A spec has an unknown key, a wrong value or an impossible combination."""

    code = "invalid_spec"


class MalformedFile(Invalid):
    """The bytes are not a whole tensor file."""

    code = "malformed_file"


class TensorMismatch(Invalid):
    """The tensors' names, shapes or types do not fit the model."""

    code = "tensor_mismatch"


class NotFinite(Invalid):
    """A tensor holds NaN, infinity or a value beyond the model's type."""

    code = "not_finite"


class ContractViolation(Invalid):
    """Metrics or extras break the run's contract."""

    code = "contract_violation"


class DataError(Invalid):
    """A site's data cannot be read as its descriptor declares. Raised on the site.

    ``field`` names the field at fault, if one is. ``detail`` never holds a value from the data.
    """

    code = "data_error"

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.field = field


class PolicyError(FedmillError):
    """The site's own policy refuses a run or an answer, under its ``key``. Raised on the site."""

    code, status = "policy_error", 403

    def __init__(self, detail: str, key: str | None = None) -> None:
        super().__init__(detail)
        self.key = key


class BudgetSpent(PolicyError, Conflict):
    """An update would take the site's ε past a ``max_epsilon``: that of its policy, or that of the run."""

    code, status = "budget_spent", 409


class Transient(FedmillError):
    """The same request may succeed later. The SDK retries these."""

    code, status = "transient", 503


class Interrupted(Transient):
    """The body stalled or was cut off."""

    code, status = "interrupted", 408


class DigestMismatch(Transient):
    """The bytes that arrived are not the bytes that were sent."""

    code, status = "digest_mismatch", 400


class RateLimited(Transient):
    """The token has made too many requests."""

    code, status = "rate_limited", 429


class Unavailable(Transient):
    """The coordinator is out of reach, overloaded, or cut off from its database or storage."""

    code = "unavailable"


class StorageFull(Transient):
    """The server has no room for the bytes."""

    code, status = "storage_full", 507
