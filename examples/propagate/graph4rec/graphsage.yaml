# Part of a Graph4Rec config. graphmill fills in the zero, in a copy that it publishes.
task_name: graphsage
etype2files: "u2click2i:data/u2click2i.txt"
ntype2files: "u:data/node_types.txt,i:data/node_types.txt"
symmetry: true
meta_path: "u2click2i-i2click2u"
model_type: SageModel
num_nodes: 0 # rows of the embedding table
embed_size: 64
