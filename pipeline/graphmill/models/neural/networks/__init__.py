"""The torch modules of the neural algorithms, each named after its algorithm's file."""
