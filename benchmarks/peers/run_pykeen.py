"""PyKEEN's ComplEx, trained against all nodes in both directions, with a softmax and Adagrad."""

import json
import os
import sys
import tempfile
import time
from functools import partial


def train(threads: int, files: dict[str, str], split: str, dim: int, epochs: int) -> dict[str, float]:
    import torch
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import ComplEx
    from pykeen.training import LCWATrainingLoop
    from pykeen.triples import TriplesFactory

    torch.set_num_threads(threads)
    started, read = time.monotonic(), TriplesFactory.from_path
    facts = read(files["train"], create_inverse_triples=True)
    small = partial(torch.nn.init.normal_, std=1e-3)
    model = ComplEx(
        triples_factory=facts,
        embedding_dim=dim // 2,  # complex numbers
        entity_initializer=small,
        relation_initializer=small,
        regularizer=None,
        loss="crossentropy",
        random_seed=0,
    )
    loop = LCWATrainingLoop(model=model, triples_factory=facts, optimizer="adagrad", optimizer_kwargs={"lr": 0.1})
    loop.train(facts, num_epochs=epochs, batch_size=1000, use_tqdm=False)
    seconds = time.monotonic() - started

    numbers = {"entity_to_id": facts.entity_to_id, "relation_to_id": facts.relation_to_id}
    true = {name: read(path, **numbers).mapped_triples for name, path in files.items()}
    ranks = RankBasedEvaluator().evaluate(
        model, true[split], batch_size=1000, additional_filter_triples=list(true.values()), use_tqdm=False
    )
    return {
        "seconds": seconds,
        "MRR": ranks.get_metric("both.pessimistic.inverse_harmonic_mean_rank"),
        "Hits@10": ranks.get_metric("both.pessimistic.hits_at_10"),
        "facts": epochs * facts.num_triples,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["PYSTOW_HOME"] = home  # or importing PyKEEN leaves folders in the user's own
        print(json.dumps({"train": train}[sys.argv[1]](**json.loads(sys.argv[2]))))
