"""The numbers that steer warm-up. They affect speed and never the posterior; `benchmarks/compare.py` judges them."""

import math

# The schedule: each window's length for one of four chains, and the rate at which step sizes adapt in it

WITH_LATENTS = ((50, 1.0), (100, 0.3), (250, 0.1), (600, 0.05))
"""The textbook samplers get the textbooks' thousand sweeps."""
WITHOUT_THETA = ((50, 0.6), (30, 0.2))
"""Chains start at the mode, and have only a step size to learn."""
EARLY = ((8, 1.0), (12, 1.0), (20, 0.5), (40, 0.3))
"""With group terms, short windows let theta and the approximation pull each other into place."""
SHORT_THETA, AFTER_EARLY_IF_SHORT = 2, ((60, 0.1),)
AFTER_EARLY_IF_LONG, TRIAL_PER_ENTRY = ((80, 0.2), (100, 0.05)), 10
"""A longer theta needs more draws for its covariance."""
CHAINS = 4
"""Fewer chains get longer windows, so that as many draws are pooled."""

# How many transitions make a draw

AIMED_TIME = 2.0
"""Kept draws per effective draw. Keeping more would cost memory, and time in every later answer."""
SLOW_TIME, MOST_DOUBLINGS, LEAST_TO_JUDGE = 3.0, 3, 200
"""If enough kept draws prove slower than this, the chains go on for as long again, at most so many times."""
MOST_TRANSITIONS = 64
"""Beyond this a warning serves the user better than a longer wait."""
MOST_TRIALS, MEASURABLE_EXCESS, MOST_GROWTH = 6, 2.5, 3
"""A trial window cannot measure mixing that is this many times too slow, so it is run again with more transitions."""

# Modes

SCAN_STEP, SCAN_REACH = 0.75, 9.0
"""The grid for each log sd. A valley between two modes is wider than the step."""
VALLEY_DEPTH = 2.5
"""In log-density. The ordinary moves cross anything shallower."""
NEGLIGIBLE_LOG_MASS = -20.0
"""Far enough below any mass that matters to allow for the error of Laplace's approximation."""
STARTING_LOG_MASS = -4.0
"""Chains also start in every mode above this, so that R-hat would show jumps that fail."""
SAME_MODE = 1.0
"""Chains whose means lie within this many sds of another mode's have left their own."""
MOST_TILTS, TILT = 24, 4.0
"""How many rows of a dispersion's formula are each tried with far less noise than the rest, and by how much."""
TRIMMED_SHARE, TRIMMED_QUANTILE = 0.4, 0.524
"""A heavy-tailed fit has mass only if it suits about half of the rows. This share of a normal is within so many sds."""
TRIMMED_FITS, TRIMMED_ROWS, MOST_TRIMMED_COLUMNS, MOST_TRIMMED_STARTS = 40, 400, 50, 4
"""With more columns, random rows would hardly ever all come from one cluster."""
RIVAL_SCALE = 2.5
"""A fit that is this many times looser than the first is no rival, and two within this many sds are the same."""
MOST_NEWTON_STEPS, NEWTON_GAIN = 100, 0.05
"""A rise in log-density this small is nothing beside the spread of the chains' starts."""
SETTLED, MOST_CLIMBS = 0.3, 60
"""In units of the predictor's size. A step that only tames a far row changes its predictor by about one."""
THETA_SCATTER = 0.5
"""How far from the mode each entry of theta may start."""

# Local scales

DEEP_TAIL = 7.0
"""In the log-density of a log local scale. The ordinary moves carry a chain to any nearer part of the prior's tail."""
MOST_SWITCHES, LEAST_SQUARED_SCORE = 24, 4.0
"""How many sets of free coefficients are tried. One that stands out less than this is not freed by itself."""
MOST_RIVALS, RIVAL_LOG_MASS = 5, -10.0
"""Such sets are many, and each that is kept as a mode costs as much as the first."""
EM_STEPS = 3
"""In each round of climbing to a mode."""
MOST_UNBOUNDED, UNBOUNDED_SPREAD = 8, 0.7
"""A coefficient whose sd is this share of its prior's scale gets a non-centred move, which costs a pass of the rows."""

# The proposal for theta

LEAST_DRAWS = 40
"""Fewer cannot fit an independent proposal."""
LOGISTIC_SCALE = 0.66
"""0.55 would match the sd, but a chain sticks where the proposal is too thin."""
WALK_SHARE = 0.08
"""Of the moves, once the proposal is fitted: enough to escape where it is poor."""
REDRAWS = 1.8
"""How many times a transition should redraw each entry."""
GOOD_ACCEPTANCE = 0.72
"""One such move will do, if the rest of the transition costs no more than a second would."""
PARTIAL_ACCEPTANCE = 0.3
"""Below this, a move redraws only some of the entries."""

# Split HMC

ANGLE = 1.2 * math.pi / 2
"""A little over a quarter turn: the overshoot makes up for the draws that a rejection repeats."""
TARGET, TARGET_WITH_THETA, TARGET_IF_BOUNDED = 0.93, 0.9, 0.85
"""Acceptance rates. Rejections fall mostly in the tails. With groups, u mixes faster than theta, so steps may be
bolder. Against a bound a trajectory may end outside, which only very short steps would prevent."""
NEARLY_GAUSSIAN_STEP, CHEAP_STEP = 1.25 * ANGLE, 0.75
"""Above the first, a refit cannot help. Above the second share of the angle, a trajectory takes about one gradient."""
EXPANSIONS = 32
"""How many draws an approximation is averaged over."""
DRAWS_PER_COEFFICIENT = 12
"""Fewer cannot show that the posterior's spread differs from its curvature, as it does in negbin_near_poisson."""
POOR_STEP, FEW_SDS = 1.25, 3
"""A shorter step shows effects that are far from Gaussian. With few sds, knots then repay their cost: they make
logit_panel and logit_mothers three times as fast."""
KNOT_SDS, KNOT_ROUNDS = 3.0, 3
"""How many posterior sds from the centre each knot lies, and how often its approximation is remade."""
KNOT_FALL = 1000.0
"""A draw whose log-density falls by more than this, plus one for each unknown, on its way to a knot stays behind.
It has left the posterior, and its slope could swamp those of all the others."""
QUEUE, LEAST_COLUMNS, ROWS_PER_COLUMN, QUEUE_ACCEPTANCE = 32, 8, 100, 0.88
"""Independent proposals need tall data, and with few columns a gradient costs little more. Below this acceptance,
trajectories are quicker. They make logit_100000x20 over twice as fast."""
ROWS_PER_PENALISED_COLUMN, LEAST_OFFERS = 30, 30
"""With penalised terms they save three gradients or more, so they are tried sooner, if a window can judge them."""
FEW_OFFERS, EARLY_ACCEPTANCE = 50, 0.75
"""The first short windows are judged leniently: they are noisy, and their approximation is not yet fitted."""
