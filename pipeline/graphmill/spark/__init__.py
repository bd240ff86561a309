"""What the Spark stages share: the session, the SQL, and I/O through fsspec."""
