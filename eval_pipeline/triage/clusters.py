"""Modes drafted for free, by grouping failures that share words."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from eval_pipeline.records.values import excerpt
from eval_pipeline.stats.resampling import Floats
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.drafts import FEWEST, MOST, Draft, Noted, spread
from eval_pipeline.triage.lexicon import Ints, Lexicon, Rows, Words, rarity
from eval_pipeline.triage.modes import UNCLASSIFIED

_FAILURES_READ = 300


def cluster_drafts(failures: Sequence[Noted], taken: Collection[str] = ()) -> list[Draft]:
    """The largest first, named unlike each other and `taken`. Fewer than four if failures are too alike."""
    shown, lexicon = spread(failures, _FAILURES_READ), Lexicon()
    if not shown:
        return []
    notes = _lent_notes(shown, lexicon)
    table, terms = _table([lexicon.of_failure(f, n) for (f, _), n in zip(shown, notes, strict=True)], lexicon)
    groups = _groups(table)
    names, drafts = {UNCLASSIFIED, *map(fold, taken)}, []
    for group, _ in Counter(groups.tolist()).most_common():
        inside = np.flatnonzero(groups == group)
        centre = table[inside].mean(axis=0)
        order = sorted(inside, key=lambda index: (not shown[index][1], -float(table[index] @ centre)))
        members = [shown[index] for index in order]
        within = (table[inside] > 0).mean(axis=0)
        outside = (table[groups != group] > 0).mean(axis=0) if len(inside) < len(shown) else 0
        lift = (within - outside) * (within * len(inside) >= min(2, len(inside)))
        best = np.lexsort((-centre, -lift))[:200]
        words = [lexicon.spellings[terms[column]] for column in best if lift[column] > 0]
        name, about = _describe(members, words)
        name = next(n for n in (name, *(f"{name} {i}" for i in range(2, 10**4))) if fold(n) not in names)
        names.add(fold(name))
        drafts.append(Draft(name, about, members))
    return drafts


def _table(texts: Sequence[Words], lexicon: Lexicon) -> tuple[Floats, Ints]:
    return Rows.of(texts).unit(rarity(texts, len(lexicon.spellings))).dense()


def _lent_notes(shown: Sequence[Noted], lexicon: Lexicon) -> list[str]:
    """A failure with no note borrows the nearest of its type, lest having a note set groups apart."""
    table, _ = _table([lexicon.of_failure(failure) for failure, _ in shown], lexicon)
    likeness, notes = table @ table.T, []
    for near, (failure, note) in zip(likeness, shown, strict=True):
        lenders = [
            (near[i], said) for i, (other, said) in enumerate(shown) if said and other.type == failure.type
        ]
        notes.append(note or max(lenders, default=(0, ""))[1])
    return notes


def _groups(table: Floats) -> Ints:
    """Ward's clustering, cut where the silhouette is best."""
    distinct, same = np.unique(table.round(9), axis=0, return_inverse=True)
    if len(distinct) <= FEWEST:
        return same
    from scipy.cluster.hierarchy import cut_tree, linkage
    from sklearn.metrics import silhouette_score

    sizes = list(range(FEWEST, min(MOST, len(distinct) - 1) + 1))
    cuts = cut_tree(linkage(table, "ward"), sizes).T
    best: Ints = max(cuts, key=lambda groups: round(float(silhouette_score(table, groups)), 9))
    return best


def _describe(members: Sequence[Noted], words: Sequence[str]) -> tuple[str, str]:
    types = Counter(failure.type for failure, _ in members)
    commonest = types.most_common(1)[0][0]
    told = " ".join([*types, *(f"{c} {r}" for f, _ in members for c, r in f.reasons.items())]).casefold()
    own = [word for word in words if " " not in word and len(word) > 3 and word not in told][:4]
    about = f"Shows as {' or '.join(name for name, _ in types.most_common(2))}"
    about += f", often with the words {', '.join(own)}." if own else "."
    if note := members[0][1]:
        return _headline(note), f"{excerpt(note, 240).rstrip('.')}. {about}"
    return (f"{commonest} ({', '.join(own[:2])})" if own else commonest), about


def _headline(note: str) -> str:
    """The first words of its first sentence."""
    return excerpt(" ".join(note.split(". ")[0].split()[:8]), 70).rstrip(".,;:") or "unnamed"
