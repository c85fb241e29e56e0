"""Where runs are logged. A tracking URI may hold a password or a token, so only its address is ever written.

This module does not import MLflow, which takes seconds to load.
"""

import os
import platform
import re
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from pydantic import Field

from nanova.base.settings import NonEmptyText, Settings

# People leave @, / and ? unescaped in credentials, which `urllib.parse` would then take for the address. So
# the credentials are the shortest start that leaves a well-formed address, and perhaps a query.
_URI = re.compile(
    r"""
    (?P<scheme>.*?://)
    (?:
        (?P<file>/[^?#]*) .*                          # A path alone, as of SQLite.
    |
        (?:(?:(?![?;][\w.-]+=).)*?@)??                # Credentials, with nothing in them like a query.
        (?P<host>(?:[\w.%-]+|\[[\w:.]+\]) (?::\d+)?)
        (?P<path>/[^?#;@]*)?
        (?:[?#;] (?(path)(?:[\w.-]+=.*|[^@]*)|[^@]*))?  # A query may hold an @ only after a path.
        ['"]?
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_SHORTEST_SECRET = 3  # Shorter parts of a URI would match all over a message.


class Tracking(Settings):
    """The `tracking` section of a run's settings.

    Attributes
    ----------
    uri
        MLflow's store or server. None stands for a SQLite file under outputs.
    experiment
        The name of the MLflow experiment.
    """

    uri: str | None = Field(default_factory=lambda: os.environ.get("MLFLOW_TRACKING_URI"))
    experiment: NonEmptyText = Field(
        default_factory=lambda: os.environ.get("MLFLOW_EXPERIMENT_NAME") or "nanova"
    )

    @property
    def store(self) -> str:
        """The URI in use."""
        return self.uri or "sqlite:///outputs/mlflow.db"


def folder_id(folder: Path) -> str:
    """Return a tag that the runs in one folder of this machine share, and that does not reveal its path."""
    return sha256(f"{platform.node()}:{folder.resolve()}".encode(errors="replace")).hexdigest()[:16]


def public_uri(text: str) -> str:
    """Return the scheme, host and path of a URI, or of an override that ends with one.

    Of a URI that could be read in two ways, only the scheme is left. Other text stays as it is.

    Examples
    --------
    >>> public_uri("https://me:secret@example.org/mlflow?token=abc")
    'https://example.org/mlflow'
    """
    if parts := _URI.fullmatch(text):
        return "".join(filter(None, parts.group("scheme", "file", "host", "path")))
    return re.sub("(?s)(?<=://).*", "***", text)


def mask_secrets(message: str, uri: str) -> str:
    """Mask, in a library's message, every word of the URI that `public_uri` leaves out."""
    public = public_uri(uri)
    words = set(re.split(r"""[:/@?#&;=\s'"]""", f"{uri} {unquote(uri)}"))
    secrets = [word for word in words if len(word) >= _SHORTEST_SECRET and word not in public]
    message = message.replace(uri, public)
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
