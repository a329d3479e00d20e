"""The error for anything that the stand-in refuses, whether at startup or in a request."""

KINDS = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError", 501: "NotImplementedError"}


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, param: str | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.kind = kind or KINDS[status]

    def body(self) -> dict[str, object]:
        return {"error": {"message": str(self), "type": self.kind, "param": self.param, "code": self.status}}


def lacks(feature: str) -> Refusal:
    return Refusal(f"vLLM has {feature}, but this stand-in for it does not.", 501, feature)


def engine_is_dead() -> Refusal:
    return Refusal("EngineCore encountered an issue. See stack trace (above) for the root cause.", 500)
