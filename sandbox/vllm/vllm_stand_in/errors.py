"""The error for anything that the stand-in refuses, whether at startup or in a request."""

KINDS = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError", 501: "NotImplementedError"}


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, param: str | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.kind = kind or KINDS[status]
