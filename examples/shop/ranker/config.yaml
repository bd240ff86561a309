# The config of an example ranking model. graphmill fills in the zeros, in a copy that it publishes.
model:
  num_users: 0 # rows of the user table
  num_items: 0 # rows of the item table
  hidden_sizes: [256, 64]
training:
  num_examples: 0
  batch_size: 512
  learning_rate: 0.001
