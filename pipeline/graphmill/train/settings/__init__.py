"""What each distributed trainer reads of a model. The algorithms derive from these classes, which import no torch."""
