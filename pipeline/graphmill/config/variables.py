"""`${VARIABLE}` in a config, and the rules that keep secrets out of everything that a run stores or prints.

The config is frozen with each run. So where a secret may stand, in a URL's credentials or query and under
`spark.conf`, the placeholder stays in the config and is filled in by the process that uses it.
"""

import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from graphmill.config.secrets import SECRET_NAME, VARIABLE, shown_key, typed_in
from graphmill.config.secrets import refuse_literal_secret as refuse_literal_secret
from graphmill.errors import InputError

_TOKEN = re.compile(rf"\$\$\{{|{VARIABLE.pattern}|\$\{{", re.ASCII)
_SCHEME = r"[A-Za-z][\w+.:-]*://"
# spark-submit must have these to start a JVM, so they stand on its command line.
_LAUNCH_KEY = re.compile(
    r"spark\.(master|driver\.|jars|files$|archives|submit\.|kerberos\.(keytab|principal)|.*JavaOptions)"
)
_SHORTEST_CONCEALED = 4
_MAX_VARIABLES = 1000  # in one value

_Path = tuple[str, ...]


def expand_document(document: Any, source: str, path: _Path = ()) -> Any:
    """Fill in a parsed config's variables, but for those that may be secrets. Refuses a secret typed in."""
    where = f"{source}: {'.'.join(map(shown_key, path))}"
    if isinstance(document, dict):
        for key in map(str, document):
            _check_key(key, where, path)
        return {key: expand_document(value, source, (*path, str(key))) for key, value in document.items()}
    if isinstance(document, list):
        return [expand_document(value, source, (*path, str(index))) for index, value in enumerate(document)]
    if str(document).count("${") > _MAX_VARIABLES:
        raise InputError(f"{where}: a value may hold at most {_MAX_VARIABLES:,} variables. Use fewer.")
    spark_key = path[2] if path[:2] == ("spark", "conf") and len(path) == 3 else ""
    is_typed_in = not (document in (None, "") or isinstance(document, bool) or VARIABLE.search(str(document)))
    if is_typed_in and SECRET_NAME.search(spark_key):
        raise typed_in(where, "a secret", '"${MY_SECRET}"')
    if not isinstance(document, str):
        return document
    if path[:1] == ("propagate",) and path[2:3] == ("set",):
        text = document  # another system's config, with variables of its own
    elif path[:2] == ("alerts", "to") or (path[:1], path[2:]) == (("sinks",), ("url",)):
        refuse_literal_secret(document, where)
        return document  # only the process that connects needs its variables
    elif spark_key and not _LAUNCH_KEY.match(spark_key):
        text = document
        expand(text, where)  # only to refuse an unset variable now, and not hours later
    else:
        text = _expand_public(document, where, lenient=bool(spark_key) or path[-1] == "sql")
    refuse_literal_secret(text, where, is_setting=path[:1] == ("spark",) or path[:2] == ("train", "launch"))
    # So that a variable can give a column's position, which digits in text would not.
    is_number = VARIABLE.fullmatch(document) and re.fullmatch(r"0|[1-9][0-9]{0,18}", text)
    return int(text) if is_number else text


def _check_key(key: str, where: str, path: _Path) -> None:
    if path == ("spark", "conf") and re.search(r"[=\s]", key):
        raise InputError(f'{where}: "{shown_key(key)}" is not a Spark key. Write each setting as key: value.')
    refuse_literal_secret(key, where)


def expand(text: str, where: str) -> str:
    """Fill in every variable. The result may hold secrets, so it must not be stored or shown."""
    return VARIABLE.sub(lambda found: _value(found[1], where), text)


def expand_url(url: str) -> str:
    """Fill in a URL's credentials, percent-encoded, and its query, as it is."""

    def fill(found: re.Match[str]) -> str:
        before, after = url[: found.start()], url[found.end() :]
        if _in_credentials(before, after):
            return quote(_value(found[1], url), safe="")
        return _value(found[1], url) if _in_query(before) else found[0]

    return VARIABLE.sub(fill, url)


def expand_secret_url(url: str, where: str) -> str:
    """Like `expand_url`, where a variable may stand for any part, or for the whole."""
    expand(url, where)  # so that an unset variable is named by its key
    return expand(expand_url(url), where)


def has_variables(text: str) -> bool:
    return VARIABLE.search(text) is not None


def conceal(message: str, templates: Iterable[str]) -> str:
    """Put the templates' placeholders back wherever a driver's message shows their values."""
    forms = {
        form: found[0]
        for template in templates
        for found in VARIABLE.finditer(template)
        for form in _forms(os.environ.get(found[1], ""))
    }
    if not forms:
        return message
    longest_first = sorted(forms, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: forms[found[0]], message)


def _forms(secret: str) -> list[str]:
    """How a message may spell it. A key of several lines may be quoted, or be logged, a line at a time."""
    if len(secret) < _SHORTEST_CONCEALED:
        return []
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_CONCEALED]
    return [secret, quote(secret, safe=""), repr(secret)[1:-1], json.dumps(secret)[1:-1], *lines]


def _expand_public(text: str, where: str, lenient: bool) -> str:
    """`lenient` lets through the `${...}` forms that Spark fills in itself."""
    done, position = "", 0
    for found in _TOKEN.finditer(text):
        done, position = done + text[position : found.start()], found.end()
        if not (name := found[1]):
            if found[0] == "${" and not lenient:
                raise InputError(
                    f"{where}: a variable is written ${{NAME}}, with letters, digits and _ and no default.\n"
                    "For the characters ${ themselves, write $${."
                )
            done += "${"
            continue
        value = _value(name, where)
        if _in_credentials(done, text[position:]) or _in_query(done):
            done += found[0]
        elif SECRET_NAME.search(name):
            raise InputError(
                f"{where}: {found[0]} seems to be a secret, and here its value would be stored with the run.\n"
                "A secret may stand in a URL's password or query, or in a spark.conf value that is not needed to "
                "start the JVM. If it is no secret, rename the variable."
            )
        else:
            done += value
    return done + text[position:]


def _in_credentials(before: str, after: str) -> bool:
    return bool(re.fullmatch(rf"{_SCHEME}[^/?]*", before) and re.match(r"[^/?]*@", after))


def _in_query(before: str) -> bool:
    return re.match(rf"{_SCHEME}.*\?", before) is not None


def _value(name: str, where: str) -> str:
    # An empty one would turn ${ROOT}/logs into /logs.
    if value := os.environ.get(name):
        return value
    raise InputError(
        f"{where}: the environment variable {name} is {'empty' if name in os.environ else 'not set'}.\n"
        f"Set it wherever graphmill runs, Airflow and Spark's workers included: export {name}=..."
    )
