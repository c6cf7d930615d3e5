"""The one exception that users are meant to see."""


class CaptionerError(Exception):
    """Something the user can put right. The message names the file, line or flag, and the remedy."""
