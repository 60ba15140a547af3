"""Modes drafted for free: from people's notes where there are any, and else from the evidence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from eval_pipeline.records.values import excerpt
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.drafts import MOST, ModeDraft, Noted
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.lexicon import Lexicon, rarity, unit_rows
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode

OF_A_GROUP = "This says what went wrong; rename it for why."
_NOTES_READ = 300
_LEAST_LIKENESS = 0.2
"""The mean cosine at which two groups of notes say the same."""


def free_drafts(failures: Sequence[Noted], evidence: Evidence, modes: Mapping[str, Mode]) -> list[ModeDraft]:
    """Drafts from notes, then from the largest groups of evidence that have a failure with no note."""
    groups: dict[str, list[Noted]] = defaultdict(list)
    for failure, note in failures:
        groups[evidence.groups.get(failure.key, failure.type)].append((failure, note))
    of_groups = [
        ModeDraft(name, OF_A_GROUP, members, group=name)
        for name, members in sorted(groups.items())
        if not all(note for _, note in members)
    ]
    of_groups.sort(key=lambda draft: -len({failure.case_id for failure, _ in draft.members}))
    of_notes = _from_notes([one for one in failures if one[1]][:_NOTES_READ])

    names = {UNCLASSIFIED, *(fold(taken) for name, mode in modes.items() for taken in (name, *mode.groups))}
    drafts: dict[str, ModeDraft] = {}
    for kind in (of_notes, of_groups):
        for draft in [draft for draft in kind if fold(draft.name) not in names][:MOST]:
            drafts.setdefault(fold(draft.name), draft)
    return list(drafts.values())


def _from_notes(noted: Sequence[Noted]) -> list[ModeDraft]:
    if not noted:
        return []
    lexicon = Lexicon()
    texts = [lexicon.of_parts([(note, 1.0)]) for _, note in noted]
    rows = unit_rows(texts, rarity(texts, len(lexicon.spellings)) + 1)
    likeness, groups = (rows @ rows.T).toarray(), [1]
    if noted[1:]:
        from scipy.cluster.hierarchy import fcluster, linkage

        distances = (1 - likeness[np.triu_indices(len(noted), 1)]).clip(0)
        groups = fcluster(linkage(distances, "average"), 1 - _LEAST_LIKENESS, "distance").tolist()
    drafts = []
    for group, _ in Counter(groups).most_common():
        inside = [index for index, own in enumerate(groups) if own == group]
        members = [noted[i] for i in sorted(inside, key=lambda i: -round(likeness[i, inside].sum(), 9))]
        note = members[0][1]
        name = excerpt(" ".join(note.split(". ")[0].split()[:8]), 70).rstrip(".,;:") or "unnamed"
        drafts.append(ModeDraft(name, f"{excerpt(note, 240).rstrip('.')}.", members))
    return drafts
