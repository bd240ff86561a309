"""Keeping Postgres and Redis on the live version."""
