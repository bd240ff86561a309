"""Other systems' settings, turned into a graphmill config with a log of how each was mapped."""
