#!/bin/sh
# Install the programs that the tests need, and pip does not have, into the folder $1.
set -eu

if command -v micromamba > /dev/null; then
    echo "Installing docker-compose, SeaweedFS, Postgres and Redis into $1."
    rm -rf "$1" # micromamba refuses a folder that it did not make
    micromamba create --yes --quiet --prefix "$PWD/$1" --override-channels --channel conda-forge --always-copy \
        docker-compose=5 seaweedfs=4.18 postgresql pgvector redis-server
elif command -v docker-compose > /dev/null && command -v weed > /dev/null && command -v redis-server > /dev/null; then
    mkdir -p "$1"
else
    cat >&2 << 'END'
error: the full test suite needs docker-compose, SeaweedFS, Postgres with pgvector, and Redis.
Install micromamba (with Homebrew: brew install micromamba), or put their programs on PATH.
`make test-quick` and `make demo` need none of these.
END
    exit 1
fi
