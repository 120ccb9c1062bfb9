"""Comparing two statements by their words alone, without a model.

1. `words.py` splits a sentence into words, and `quantities.py` normalizes numbers, times and dates.
2. `statement.py` finds the subject, and the old and new value of a stated change.
3. `pair.py` aligns two statements.
4. `subjects.py` decides whether they are about different things.
5. `values.py` decides whether they agree or differ, if the words suffice.
"""
