"""Lists against what users did later: `graphmill backtest` and `graphmill score`."""
