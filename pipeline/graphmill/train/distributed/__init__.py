"""The distributed engine: ranks, hosts, and recovery from their faults."""
