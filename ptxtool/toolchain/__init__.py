"""The only code that touches ptxas, nvJitLink, LLVM or the driver."""


class ToolError(Exception):
    """A tool is missing or has failed; `advice` says what to do about it."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message}\n  help: {self.advice}" if self.advice else self.message
