"""The graph stage: the ID map, CSR shards and stats."""
