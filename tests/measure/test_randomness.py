import random

import numpy as np

from pytest_clperf.measure.randomness import Randomness


def draws():
    own = random.Random(), np.random.default_rng(), np.random.default_rng(), np.random.RandomState()
    return [generator.random() for generator in (random, np.random, *own)]


def test_the_other_side_draws_the_same_data_and_the_next_test_does_not():
    first = Randomness.of_this_process()
    with first.applied():
        ours = draws()
    with first.applied():
        random.Random()  # as tempfile does, once in a process
        assert draws() == ours
    with Randomness.of_this_process().applied():
        later = draws()
    assert len({*ours, *later, *draws()}) == 3 * len(ours)


def test_a_seed_that_the_project_chose_stands():
    random.seed(1), np.random.seed(1)
    with Randomness.of_this_process().applied():
        assert random.random() == random.Random(1).random()
        assert np.random.random() == np.random.RandomState(1).random()
