"""Other systems' settings, turned into a graphmill config with an account of each."""
