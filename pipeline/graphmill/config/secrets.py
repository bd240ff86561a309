"""Telling a secret by its name or its place, so that a config which holds one is refused without repeating it."""

import re

from graphmill.errors import InputError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)|secret|token|credentials?|signature|(access|api|private|secret)[._-]?key"
    r"|(^|[._-])(pass|sig)|[._-]pwd)$|account[._-]?key|(^|_)(password|passwd|secret)_|client\.secret\."
    r"|^spark\.hadoop\.fs\.azure\.sas\.(?!token\.provider).*\.windows\.net$",
    re.IGNORECASE,
)
# As the name of a variable or of a Spark key, these can be harmless: $PWD, or a table's key.
_SECRET_PARAMETER = re.compile(
    r"^(authorization|jwt|sas|pw|passcode)$|pwd$|(app|auth|client|license|master|subscription)[._-]?key$", re.IGNORECASE
)
# Harmless anywhere else, as in Hive's ;auth=noSasl.
_SECRET_IN_QUERY = ("key", "auth")
# A password may hold a slash, as AWS keys do, but digits before one are a port.
_PASSWORD = re.compile(r"://[^/\s:]*:(?!\d+/)(\S(?:(?!://)[^\s@])*+)@")
_ORACLE_PASSWORD = re.compile(r"jdbc:oracle:\w+:\w+/([^\s@:]+)", re.IGNORECASE)
# Over HTTP, a user name with no password is how tokens are passed.
_BARE_TOKEN = re.compile(r"https?://([^/\s:@]+)@", re.IGNORECASE)
# Each of these finds a name and the start of its value.
_VALUE = r"""(?=["'{]?([^&;,\s"']{1,256}))"""
_QUERY = re.compile(rf"[?&#]([\w.-]+)={_VALUE}")
_PROPERTY = re.compile(rf"(?:(?:^|\s)-D|; ?)([\w.-]+)={_VALUE}")  # of Java, or of a connection string
_ASSIGNMENT = re.compile(rf"(?<![\w.-])([\w.-]++) ?= ?{_VALUE}")
_CONNECTION = re.compile(r"""\b[jo]dbc:[^"'\n]*""", re.IGNORECASE)
_KEY_START = re.compile(r"[^=:]{0,100}")


def refuse_literal_secret(text: str, where: str, is_setting: bool = False) -> None:
    """In a setting for another program, any `name=value` counts. Elsewhere it may be a folder, or a condition."""
    if any(not VARIABLE.search(token) for token in _BARE_TOKEN.findall(text)):
        raise typed_in(where, "a token", '"https://${MY_TOKEN}@host/path"')
    if not all(map(VARIABLE.fullmatch, _PASSWORD.findall(text) + _ORACLE_PASSWORD.findall(text))):
        raise typed_in(where, "a password", '"sftp://me:${MY_PASSWORD}@host/path"')
    query = _QUERY.findall(text) if "://" in text else []
    settings = [text] if is_setting else _CONNECTION.findall(text)
    found = [*query, *_PROPERTY.findall(text), *(each for part in settings for each in _ASSIGNMENT.findall(part))]
    secrets = [each for each in found if SECRET_NAME.search(each[0]) or _SECRET_PARAMETER.search(each[0])]
    for name, value in secrets + [each for each in query if each[0].lower() in _SECRET_IN_QUERY]:
        if not VARIABLE.search(value):
            raise typed_in(where, f'a secret, under "{shown_key(name)}"', f'"{shown_key(name)}=${{MY_SECRET}}"')


def shown_key(key: str) -> str:
    """A key without anything that may be a value: `name=value` and `password value` are each one key to YAML."""
    start = next(_KEY_START.finditer(key))[0]
    if (words := start.split()) and SECRET_NAME.search(words[0]):
        start = words[0]
    return key if start == key else f"{start}..."


def typed_in(where: str, what: str, example: str) -> InputError:
    return InputError(
        f"{where}: holds {what}, which would be stored with the run and shown in logs.\n"
        f"Put just the secret in an environment variable, and name that, as in {example}."
    )
