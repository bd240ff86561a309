#!/bin/sh
# The tests of the web pages drive Chromium. Install it where that takes no password, and otherwise say how.
set -eu

for name in chromium chromium-browser google-chrome; do
    command -v "$name" > /dev/null && exit 0
done

line='apt-get update && apt-get install -y --no-install-recommends chromium'
[ "$(id -u)" = 0 ] && as_root= || as_root='sudo -n'
echo "Installing Chromium, which the tests of the web pages need: $line"
$as_root env DEBIAN_FRONTEND=noninteractive sh -c "$line" > /dev/null || {
    echo "error: Chromium did not install. Put chromium or google-chrome on PATH." >&2
    exit 1
}
