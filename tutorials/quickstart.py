"""Fit a probit by the default sampler, then race Albert-Chib Gibbs sampling against PyMC's NUTS."""

import logging

import auglm

logging.getLogger("auglm").setLevel(logging.ERROR)  # the heading below says that a first run compiles

data = auglm.datasets.load("quadratic_probit")
model = auglm.Model("y ~ z + I(z**2)", data, family="bernoulli", link="probit")
print(model)

print("\nThe default fit (a first run takes longer, as it compiles and caches each sampler):\n", flush=True)
print(model.fit(random_seed=1))

print("\nAlbert-Chib against NUTS, each run until it has converged:\n", flush=True)
print(model.compare_samplers(random_seed=1))
