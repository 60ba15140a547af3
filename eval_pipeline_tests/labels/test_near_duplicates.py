import random

from eval_pipeline.labels.hygiene import near_duplicates

PARCEL = "Your parcel could not be delivered today, so please confirm your address at the link below"


def test_case_punctuation_and_a_small_edit_make_no_new_case():
    texts = [PARCEL, "Lunch?", PARCEL.replace("today", "todya"), "lunch", "2+2", "2-2", ""]
    assert near_duplicates([[text] for text in texts]) == [[0, 2], [1, 3]]


def test_a_shared_document_does_not_make_different_questions_alike():
    assert near_duplicates([[PARCEL * 5, "Who?"], [PARCEL * 5, "When?"], [PARCEL * 5 + "!", "who"]]) == [
        [0, 2]
    ]


def test_planted_copies_are_found_among_thousands_and_nothing_else():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(2000)]
    texts = [" ".join(rng.choices(words, k=25)) for _ in range(2000)]
    copies = [text[:-5] + "zzzzz" for text in texts[:100]]
    assert near_duplicates([[text] for text in texts + copies]) == [[at, 2000 + at] for at in range(100)]
