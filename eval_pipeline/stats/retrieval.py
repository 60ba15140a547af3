"""How good one ranking is, by the definitions of trec_eval."""

import math
from collections.abc import Iterable, Mapping, Sequence

METRICS = ("recall", "precision", "mrr", "ndcg")


def ranking_scores(ranking: Sequence[str], relevance: Mapping[str, float], places: int) -> dict[str, float]:
    """`ranking` has distinct ids, and at most `places` of them. `relevance` has the right ones, above 0."""
    ranks = [rank for rank, name in enumerate(ranking, 1) if name in relevance]
    if not ranks:
        return dict.fromkeys(METRICS, 0.0)
    ideal = sorted(relevance.values(), reverse=True)[:places]
    return {
        "recall": len(ranks) / len(relevance),
        "precision": len(ranks) / places,
        "mrr": 1 / ranks[0],
        "ndcg": _discounted(relevance.get(name, 0) for name in ranking) / _discounted(ideal),
    }


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
