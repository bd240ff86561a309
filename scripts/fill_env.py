"""Print an env file with a fresh secret in each empty variable. Needs only the standard library."""

import base64
import re
import secrets
import sys
from pathlib import Path


def new_secret(name: str) -> str:
    if name.endswith("FERNET_KEY"):
        return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    # Hex needs no escaping in a URL, in JSON or in a shell.
    return secrets.token_hex(32)


def fill(template: str) -> str:
    return re.sub(r"(?m)^(\w+)=$", lambda found: f"{found[1]}={new_secret(found[1])}", template)


if __name__ == "__main__":
    print(fill(Path(sys.argv[1]).read_text()), end="")
