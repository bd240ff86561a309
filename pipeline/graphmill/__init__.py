"""graphmill."""
