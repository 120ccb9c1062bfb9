"""Sign-in for the user who started `serve`. The secrets are in memory only, and expire with the process."""

import secrets
import time

from rickhouse.domain.errors import UnauthorizedError

CODE_LIFETIME_MINUTES = 10


class SignInSession:
    def __init__(self) -> None:
        self._token = f"rh_{secrets.token_urlsafe(32)}"
        # URLs are recorded in logs and browser history, so the code is single-use and short-lived.
        self.code = secrets.token_urlsafe(24)
        self._deadlines = {self.code: time.monotonic() + CODE_LIFETIME_MINUTES * 60}

    def redeem(self, code: str) -> str:
        """Exchange the single-use `code` for the session's bearer token."""
        if self._deadlines.pop(code, 0.0) < time.monotonic():
            raise UnauthorizedError("This sign-in URL has already been used or has expired.")
        return self._token

    def accepts_token(self, authorization: str) -> bool:
        return secrets.compare_digest(
            authorization.encode(errors="replace"), f"Bearer {self._token}".encode()
        )
