"""The train stage: launcher, process group, checkpoints and trainers."""
