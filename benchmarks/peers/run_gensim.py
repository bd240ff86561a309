"""gensim's Word2Vec on a file of walks, which is its fastest way to read them."""

import json
import sys
import time

import numpy as np
from gensim.models import Word2Vec


def train(threads: int, corpus: str, window: int, out: str) -> dict[str, float]:
    model = Word2Vec(vector_size=128, window=window, min_count=0, sg=1, negative=5, sample=0, workers=threads)
    model.build_vocab(corpus_file=corpus)
    started = time.monotonic()
    model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=1)
    seconds = time.monotonic() - started
    np.savez(out, ids=np.array(model.wv.index_to_key, int), vectors=model.wv.vectors)
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps({"train": train}[sys.argv[1]](**json.loads(sys.argv[2]))))
