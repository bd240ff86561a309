"""The same walks for a graph that does not fit one executor: walkers go to the shards, by Spark shuffles."""
