"""A few of the generated set-ups. `./dev lab setups` runs many more."""

from tools.e2e.fixture import BUILT, DeploymentTest, skip_unless
from tools.lab import setups
from tools.lab.wiring import check_support


class SetupsTest(DeploymentTest):
    def test_each_ends_with_the_right_sum_or_a_true_error(self):
        skip_unless(check_support)
        # In the last two, the likeliest path loses large packets and another is sound.
        for seed in [*range(12), 40, 150]:
            setup = setups.generate(seed)
            with self.subTest(seed=seed):
                if fault := setups.check(setup, BUILT):
                    self.fail(f"{setup}\n{fault}")
