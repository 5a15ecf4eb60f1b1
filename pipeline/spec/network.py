"""How patient every HTTP request is."""

# Seconds to connect, and seconds of silence after that.
TIMEOUT = (10.0, 30.0)
RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0)


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)
