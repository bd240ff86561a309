"""What `blend` makes of the nodes' features."""
