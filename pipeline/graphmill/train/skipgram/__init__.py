"""Skip-gram with negative sampling, for DeepWalk, node2vec, LINE and metapath2vec."""
