"""The walks stage: sampling kernels and the Spark job around them."""
