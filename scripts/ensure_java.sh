#!/bin/sh
# Spark needs Java 17 or 21. Install it where that takes no password, and otherwise say how.
set -eu

has_java() {
    major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
    [ "${major:-0}" -ge 17 ] && [ "$major" -le 23 ]
}

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

has_java && exit 0
[ -z "${JAVA_HOME:-}" ] || fail "JAVA_HOME is $JAVA_HOME, which holds no Java 17 or 21. Fix or unset it."

if command -v apt-get > /dev/null; then
    # Each release of Debian and Ubuntu has at least one of the two.
    line='apt-get update && (apt-get install -y openjdk-17-jre-headless || apt-get install -y openjdk-21-jre-headless)'
elif command -v dnf > /dev/null; then
    line='dnf install -y java-21-openjdk-headless'
elif command -v brew > /dev/null; then
    fail "Spark needs Java 17 or 21. Run: brew install --cask temurin@21"
else
    fail "Spark needs Java 17 or 21. Install one, and put java on PATH or set JAVA_HOME."
fi

if [ "$(id -u)" = 0 ]; then
    as_root=
elif sudo -n true 2> /dev/null; then
    as_root='sudo -n'
else
    fail "Spark needs Java 17 or 21. Run: sudo sh -c '$line'"
fi

echo "Installing Java, which Spark needs: $line"
$as_root env DEBIAN_FRONTEND=noninteractive sh -c "$line" > /dev/null || fail "Java did not install. Run as root: $line"
has_java || fail "Java is installed, but another comes first on PATH. Set JAVA_HOME to the new one."
