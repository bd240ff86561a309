"""The session encoder, and next-item lists from it. Needs no torch."""
