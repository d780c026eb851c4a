"""Fit a probit by Albert-Chib Gibbs sampling and by PyMC's NUTS, and print both."""

import auglm

if __name__ == "__main__":
    data = auglm.datasets.load("quadratic_probit")
    model = auglm.Model("y ~ z + I(z**2)", data, family="bernoulli", link="probit")
    print(model, end="\n\n")
    # Albert-Chib needs dozens of sweeps for each effective draw here, so keep one sweep in fifty.
    print(model.fit(sampler="gibbs", thin=50, random_seed=1), end="\n\n")
    print(model.fit(sampler="nuts", random_seed=1, progressbar=False))
