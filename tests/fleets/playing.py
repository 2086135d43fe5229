"""Play many drawn sequences, and add up what happened in them."""

from collections import Counter


def play_sequences(make_sequence, count, seed_variable):
    """Return the tally of the first `count` seeds, or raise the first failure among them."""
    tally = Counter()
    failures = []
    for seed in range(count):
        try:
            tally += make_sequence(seed).play()
        except AssertionError as failure:
            # A long run goes on, so that it shows every seed that fails.
            print(f"{seed_variable}={seed}: {failure}", flush=True)
            failures.append(failure)
    print("", *(f"{times:7} {name}" for name, times in sorted(tally.items())), sep="\n")
    if failures:
        raise failures[0]
    return tally
