"""What the stand-in refuses, at its start or in a request."""

from typing import Any

KINDS = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError", 501: "NotImplementedError"}


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, param: str | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.kind = kind or KINDS[status]

    def body(self) -> dict[str, Any]:
        return {"error": {"message": str(self), "type": self.kind, "param": self.param, "code": self.status}}
