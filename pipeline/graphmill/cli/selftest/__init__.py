"""`graphmill selftest`: every kind of model on generated data, with no Spark."""
