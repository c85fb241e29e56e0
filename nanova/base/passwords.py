"""Passwords, kept out of what is written."""

import re


def without_password(text: str) -> str:
    """The text with any URI's password masked. A tracking URI may hold one, and run folders get shared."""
    in_query = r"(?i)((?:[?&;]|%3B)\w*(?:password|passwd|pwd|token|secret)(?:=|%3D))[^&\s'\"]+"
    return re.sub(in_query, r"\1***", re.sub(r"(://[^:/@\s]*):(?![0-9]+/)[^\s]*@", r"\1:***@", text))
