"""The graphmill command."""
