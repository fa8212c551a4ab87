"""Times work that every release can do, with whichever knowstate is first on the path."""

import json

import knowstate as ks
from harness import simulated_log, skill_test, timed


def main():
    timss, ecpe = skill_test("timss07"), skill_test("ecpe")
    large, fit_time = timed(lambda: ks.blim.fit(*timss))
    small, tiny = ks.blim.fit(*ecpe), simulated_log(10**6, 20_000, 5)
    traced, tiny_time = timed(lambda: ks.bkt.fit(tiny))
    # The releases learn different priors, so only new students can compare them.
    new = simulated_log(10**6, 20_000, 5, seed=1)

    def replicate(fit, count):
        return timed(lambda: fit.bootstrap(count, threads=1), least=1)[1] / count, None

    found = {
        "Default fit of timss07": (fit_time, large.log_likelihood),
        "A replicate of timss07": replicate(large, 200),
        "A replicate of ecpe": replicate(small, 500),
        "20,000 tiny skills": (tiny_time, traced.evaluate(new).log_likelihood),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
