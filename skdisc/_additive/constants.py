"""The search's constants, and what each trades off. Gains are in nats of log evidence.

They were chosen on the tables of docs/accuracy.md.
"""

# Penalties

# A term's L2 penalty before its weights say anything. Higher is steadier, but needs more sweeps.
FIRST_PENALTY = 10.0
# Lower follows sharp effects further, but lets a separable cell run away.
LEAST_PENALTY = 0.25
# The share of a term's effective degrees of freedom that is believed, as overlapping terms each
# count the same ones. Higher gives stronger penalties and smoother fits.
SHARE_OF_DOF = 0.65
# The squared weight of one imagined cell, which keeps an idle term from vanishing. Higher lets
# idle terms keep more noise. A regression's is in units of y's variance.
PRIOR_SQUARE, PRIOR_SQUARE_FOR_REGRESSION = 0.02, 0.005

# Fields

# The coarser grids of a binned field. More give smoother curves, and more entries in each row.
RESOLUTIONS = (2, 4, 8, 16, 32, 64)
# The shifts of each grid that crosses may draw from. More give smoother surfaces, but spread
# the proposals thinner.
N_SHIFTS = 8
# The shifts of each coarse grid that a field starts with: smoothness against entries per row.
COARSE_SHIFTS = 2
# With more fields, the best quarter of this many get terms and the rest share one penalty. Each
# field costs a dozen terms in every sweep.
MOST_FIELDS = 512
# The mean products per row up to which bags are crossed: reach against time and output size.
MOST_MEAN_ENTRIES = 32
# A column with zeros gets a centred copy if its mean is this many times its spread. Lower speeds
# up the next model's steps, and splits more columns' weights in two.
DISTANT_MEAN = 2.0

# Rounds

# Sweeps before the first round and after each. With fewer, candidates get credit for what the
# fitted terms have yet to absorb; they take most of the time.
FIRST_SWEEPS, SWEEPS_PER_ROUND = 6, 2
# Candidates weighed in a round, at one pass over the rows each. More find better crosses.
CANDIDATES = 250
# More per round need fewer rounds, but are chosen on staler gradients.
ADDED_PER_ROUND = 12
# They bound the time and the output's entries per row, and bind on tables with little noise.
MOST_ROUNDS, MOST_TERMS = 40, 200
# What any term must gain. Lower admits weak effects, and noise.
LEAST_GAIN = 1.5
# A new cross also pays this share of the log odds against it. 1 would be Bonferroni's bound, but
# crosses overlap, so a search meets fewer independent chances than it has candidates.
POWER_OF_ODDS = 0.6
# A round's gain per row below which it has stalled: the last percent of accuracy against time.
LEAST_PROGRESS = 2e-4

# The screen of all pairs or triples

# Rows times candidates. More find weaker crosses that nothing hints at, at 3 ns each.
SCREEN_VISITS = 3e8
# With fewer rows the screen would rank noise, so it samples the candidates instead.
FEWEST_SCREEN_ROWS = 3000
# Each candidate also costs a few microseconds of Python, however few the rows.
MOST_SCREENED = 250_000

# Trials on held-out rows

# With fewer rows, holding some out loses more than the trials can find.
FEWEST_TRIAL_ROWS = 2000
# More judge the trials better, and leave the search fewer rows.
HELD_OUT = 0.2
# A trial wins by this many standard errors, and by this share of the loss. Lower values keep more
# real gains, and more idle crosses.
STANDARD_ERRORS, LEAST_SHARE = 2.0, 1e-3
# How many times a row's leverage discounts its Hessian in the first trial round, and the factor
# per round. Higher reaches finer crosses sooner, and may step over the best.
OPTIMISM, GROWTH_OF_OPTIMISM = 5.0, 1.25
# With fewer crosses, trial rounds only refine them, or idle crosses would ride in with a real one.
MANY_CROSSES = 4
# A field of ids has at least this many values. The pairs of this many such fields are tried,
# which costs their square.
FEWEST_IDS, MOST_ID_FIELDS = 16, 9
# The penalties tried for those pairs, strongest first. More cost `TRIAL_SWEEPS` each.
ID_PENALTIES = (32.0, 12.0, 6.0, 3.0)
# With fewer, a trial is judged before its weights have settled.
TRIAL_SWEEPS = 5
# Only terms with fewer rows per cell compete with the pairs of ids, so only they are refitted.
FEW_ROWS_PER_CELL = 500

PSR_POWER = 0.0
CORNER = 0.7
CLASS_RELAXATION = 0.6
LONGEST_STEP = 1.0
DAMPING, ROBUST_DAMPING = 0.3, 0.4
MOST_DRIFT = 0.1
LEAST_DISPERSION = 1e-6
TAIL = 2.0
FIRST_WALK_PENALTY = 3.0
WALK_ROUNDS = 2
WALK_PRIOR, WALK_ROWS = 10.0, 20.0
WALK_SHARE_OF_DOF, WALK_PRIOR_DOF = 1.0, 1.0
LEAST_WALK_PENALTY = 0.01
OTHER_PRIOR_SQUARE = 0.1
SOFT_CLIP, LINE_FLOOR = 4.0, 0.05
HESSIAN_ROWS, STEPS_PER_HESSIAN = 20_000, 4
LINE_PRIOR_SQUARE, LINE_SHARE_OF_DOF, POOLING, LEAST_LINE_PENALTY = 0.01, 1.0, 2.0, 0.01
JOINT_LINES = 256
HESSIAN_SHARE, SAMPLING_VARIANCE = 0.1, 0.05
OBSERVED_SHARE = 0.0
LEAST_NEW_PENALTY, LNP_POWER = 2.0, 0.0
REGRID, KEEP_VIEW, NEW_LEVEL = 0.4, 0.2, 1
LEVEL_MOVES = (-2, -1, -1, 0, 0, 0, 1)
CURVE_LEVELS = (0, 1, 2, 3)
PATIENCE, CAUTION, FIRST_CROSS = 2, 6.0, 2.0
RESOLUTIONS = {1: 16, 2: 8, 4: 8, 8: 8, 16: 8, 32: 8, 64: 4}
CANDIDATES, LEAST_GAIN, POWER_OF_ODDS, SWEEPS_PER_ROUND = 500, 1.0, 0.3, 1
REJOIN_SWEEPS, LAST_ROUNDS, LAST_SWEEPS = 2, 3, 1
ALWAYS_WEAK = True
WEAK_FIRST, WEAK_GROWTH, WEAK_MOST, WEAK_BATCH, WEAK_CANDIDATES = 16, 1.4, 200, 8, 20
WEAK_PENALTY, WEAK_PENALTY_REG, WEAK_JUDGE = 10.0, 30.0, 1.0
WEAK_PATIENCE, WEAK_PATIENCE0, WEAK_PROMISE, WEAK_PROGRESS = 3, 2, 0.01, 0.004
WEAK_SURE, WEAK_SLACK, WEAK_REGRID, WEAK_CELLS, WEAK_SWEEPS = 0.03, 0.0, 0.2, 1000, 1
SEARCH_ROWS, CODES, MOST_ADDITIVE_TERMS, WHOLE_SWEEPS = 500_000, 2e8, (100, 1500), 4
FEWEST_TRIAL_ROWS = 1000
FIELD_SHIFTS = (0, 2, 2, 2, 2, 1, 1)
FIRST_GRIDS, SETTLING_SWEEPS, LAST_CORNERS, PRICE_OF_STEP = 30, 6, (0.3, 0.1), 3.0
PRICE_OF_CROSS = 0.0
DAMPING=0.2
PRICE_OF_CROSS=.0008;WEAK_PENALTY=30;WEAK_PENALTY_REG=200;PSR_POWER=1;PRIOR_SQUARE_FOR_REGRESSION=.02
PRICE_OF_CROSS=.0006;LEAST_PRICE=2.0;FIRST_CROSS=3.0;CAUTION=15;SHARE_OF_DOF=1;WEAK_PENALTY=20;KEEP_VIEW=.35;LEVEL_MOVES=(-1,-1,0,0,1)
CLIP_POWER=4;OBSERVED_SHARE=.15;TAIL=1;LAST_WORK=3e7;GAP_MIX=0
WALK_SHARE_OF_DOF=1.5;WEAK_WORTH=.04
WEAK_PATIENCE=2;WEAK_SURE=.06
