"""The constants of the search and of the curves, and what each trades off.

Gains are in nats of log evidence. Penalties are L2 penalties beside Hessians of 1 a row for squared
error, and of up to 1/4 for classes. They were chosen on the development tables of docs/accuracy.md.
"""

# Steps

# The longest step of a weight, unless the loss is quadratic. Longer ones may overshoot.
LONGEST_STEP = 1.0
# The share of its step that each of many classes takes, as rivals would each close the same gap.
CLASS_RELAXATION = 0.6
# The mean squared step after which the quadratic approximation is fitted again, which costs about
# ten steps.
MAX_DRIFT = 0.1
# See `advance` in _newton/rows.pyx. Lower lets a thousand terms all chase one misjudged row, and
# higher slows the fit. Robust losses have no other Hessian in their tails, and at 1 a row alone
# steps to its y and no further.
DAMPING, ROBUST_DAMPING = 0.2, 1.0
# The width of a quantile's kink over the median residual, in the search and then at the end.
# Wider steadies the steps, and shifts the quantile.
KINK, LAST_KINKS = 0.7, (0.3, 0.1)
# Steps there are several times too short, so this many sweeps stand for one.
SWEEPS_AT_A_KINK = 3

# The penalties of terms

# Before a term's weights say anything. Higher is steadier, but needs more sweeps.
FIRST_PENALTY = 10.0
# Over the dispersion. Lower follows sharp effects further, but lets a separable cell run away.
MIN_PENALTY = 0.25
# The share of a field's effective degrees of freedom that is believed, as overlapping terms each
# count the same ones. Higher gives stronger penalties and smoother fits.
SHARE_OF_DOF = 0.8
# The squared weight of one imagined cell, over the dispersion, which keeps an idle term from
# vanishing. Higher lets idle terms keep more noise.
PRIOR_SQUARE = 0.02
# It doubles at this many rows, whose evidence would otherwise silence most terms by chance.
FEW_ROWS = 400
# As a share of a constant's. Lower fits noiseless targets closer, with less stable steps.
MIN_DISPERSION = 1e-6

# Curves

# ν of the increments' Student distribution. Lower gives sharper steps, and stairs on a slope.
TAIL = 1.0
# How many times a walk's degrees of freedom count toward its penalty. At 1, which maximises the
# evidence, a monotone truth's curve travels a tenth further and predicts no better.
WALK_SHARE_OF_DOF = 1.5
# Lower values follow a sharp curve sooner, and noise too.
FIRST_WALK_PENALTY, MIN_WALK_PENALTY = 3.0, 0.01
# An idle walk keeps the variance of this many means of the rows, as if there were `WALK_ROWS` more
# of them. Higher lets it wake sooner, and wiggle more.
WALK_PRIOR, WALK_ROWS = 10.0, 20.0
# Updates of a walk's penalties for each pass over the rows. More need fewer sweeps.
WALK_ROUNDS = 2
# Like `PRIOR_SQUARE`, for missing and special values, which often differ much.
OTHER_PRIOR_SQUARE = 0.1
# A line bends at this many spreads from the median. Higher suits linear truths, lower long tails.
SOFT_CLIP = 4.0
# Added to a line's variance before it is standardised, so that a rare value gets no steep slope.
LINE_FLOOR = 0.05
# The degrees of freedom that the pooled penalty has in each slope's. More suit fields that matter
# alike, and fewer leave the idle ones flatter.
POOLING = 2.0
# Like `PRIOR_SQUARE` and `MIN_PENALTY`, for the slopes.
LINE_PRIOR_SQUARE, MIN_LINE_PENALTY = 0.01, 0.01
# Slopes in one joint step, whose cost grows with their square.
JOINT_LINES = 256
# The rows behind their Hessian, and the steps that reuse it: time against the steps' aim.
HESSIAN_ROWS, STEPS_PER_HESSIAN = 20_000, 4
# What a scorecard's step must gain. Lower fills `max_bins` with noise.
PRICE_OF_STEP = 3.0
# The slices of crosses that have a say in where the steps lie, at 0.2 ms each.
MAX_SLICES = 32

# Fields

# The coarser grids of a binned field, by their number of cuts, and how many shifts each has. More
# give smoother surfaces, but spread the proposals thinner.
RESOLUTIONS = {1: 16, 2: 8, 4: 8, 8: 8, 16: 8, 32: 8, 64: 4}
# The shifts of each that CrossSearch starts a field with: smoothness against entries per row.
FIELD_SHIFTS = (0, 2, 2, 2, 2, 1, 1)
# With more fields, CrossSearch gives terms to the best quarter of this many, and the rest share one
# penalty. Each field costs a dozen terms in every sweep.
MAX_FIELDS = 512
# The mean products per row up to which bags are crossed: reach against time and output size.
MAX_MEAN_ENTRIES = 32
# A column with zeros gets a centred copy if its mean is this many times its spread. Lower speeds
# up the next model's steps, and splits more columns' weights in two.
DISTANT_MEAN = 2.0

# Sweeps

# Before the first round. With fewer, candidates get credit for what the fields have yet to absorb.
FIRST_SWEEPS = 6
# Before the trials and at the end, up to this many sweeps visit about this many scores. Small
# tables gain most from them. They stop once one moves the loss by less than the share `STILL`.
SPARE_SWEEPS, SPARE_VISITS, STILL = 15, 3e7, 1e-4
# After held-out rows rejoin, on all the rows of a sampled table, and after penalties are changed.
REJOINING_SWEEPS, WHOLE_SWEEPS, SETTLING_SWEEPS = 2, 4, 6
# The most that follow if a log link's predictions may be far off. A weight moves by at most
# `LONGEST_STEP` in each, so more reach a wider range of y, and take longer to give up.
CATCHING_UP_SWEEPS = 200

# Proposals

# Candidates weighed in a round, at one pass over the rows each. More find better crosses.
CANDIDATES = 500
# The shares of them that keep a cross's fields, that swap a field rather than add one, and that
# take it at random rather than from a term: refining against exploring.
REGRIDS, SWAPS, FRESH_FIELDS = 0.4, 0.25, 0.3
# The share of views that stay as they are, and how the others' resolutions move. Coarse ones are
# favoured, as they cost less evidence.
KEPT_VIEWS, LEVEL_MOVES = 0.35, (-1, -1, 0, 0, 1)
# The resolutions at which a curve's field enters a cross.
CURVE_LEVELS = (0, 1, 2, 3)
# The grids tried for a cross that the user lists, and its penalty if none has any evidence.
FIRST_GRIDS, IDLE_PENALTY = 30, 1000.0
# What sampling the rows may add to the variance of a cell's gradient: power against time.
SAMPLING_VARIANCE = 0.05
# How much a row's Hessian counts toward its chance, beside its squared gradient. With none, rows
# that fit well would be missing from the Hessians.
HESSIAN_SHARE = 0.1
# The share of a regression's Hessian that comes from the squared residuals. Higher keeps outliers
# from passing for evidence, and hides strong effects in small cells.
OBSERVED_SHARE = 0.15

# Rounds

# More per round need fewer rounds, but are chosen on staler gradients.
ADDED_PER_ROUND = 12
# Rounds in all, and after the held-out rows rejoin. They bind on large tables with little noise.
MAX_ROUNDS, LAST_ROUNDS = 40, 3
# What any term must gain. Lower admits weak effects, and noise.
MIN_GAIN = 1.0
# A new cross also pays this share of the log odds against it. 1 would be Bonferroni's bound, but
# crosses overlap, so a search meets fewer independent chances than it has candidates.
POWER_OF_ODDS = 0.3
# And these nats, with more while the table has shown no cross. Lower lets noise bring some.
MIN_CROSS, FIRST_CROSS = 2.0, 4.5
# And this share of the loss for each cross that there is, up to this many: fewer to read, against
# a few tenths of a percent of the loss.
PRICE_OF_CROSS, DEAREST_CROSS = 5e-5, 20
# The least penalty that a candidate is weighed at. Lower would credit single rows.
MIN_NEW_PENALTY = 2.0
# A term enters at this many times its best penalty, which leaves work for its shifted twins.
CAUTION = 8.0
# A round's gain per row below which it has stalled, and the stalled rounds that end the search:
# the last percent of accuracy against time.
MIN_PROGRESS, PATIENCE = 2e-4, 2

# Limits

# The terms that CrossSearch adds, each an entry in every row of its output.
MAX_TERMS = 200
# An additive model's terms times its rows, at a byte or two each, and the range of its terms.
CODES, MAX_ADDITIVE_TERMS = 2e8, (100, 1500)
# The rows that an additive model is searched on. More find weaker crosses, in more time.
SEARCH_ROWS = 500_000

# The screen of all pairs or triples

# Rows times candidates. More find weaker crosses that nothing hints at, at 3 ns each.
SCREEN_VISITS = 3e8
# With fewer rows the screen would rank noise, so it samples the candidates instead.
MIN_SCREEN_ROWS = 3000
# Each candidate also costs a few microseconds of Python, however few the rows.
MAX_SCREENED = 250_000

# Trials on held-out rows

# With fewer rows, holding some out loses more than the trials can find.
MIN_TRIAL_ROWS = 1000
# More judge the trials better, and leave the search fewer rows.
HELD_OUT = 0.2
# A trial wins by this many standard errors, and by this share of the loss. Lower values keep more
# real gains, and more idle crosses.
STANDARD_ERRORS, MIN_SHARE = 2.0, 1e-3
# A trial's term goes if its squared weights are less than this share of the largest one's. Higher
# leaves fewer crosses, and less of the gain.
IDLE_SHARE = 0.005
# A field of ids has at least this many values. The pairs of this many such fields are tried,
# which costs their square.
MIN_IDS, MAX_ID_FIELDS = 16, 9
# The penalties tried for those pairs, strongest first. More cost `TRIAL_SWEEPS` each.
ID_PENALTIES = (32.0, 12.0, 6.0, 3.0)
# With fewer, a trial is judged before its weights have settled.
TRIAL_SWEEPS = 5
# Only terms with fewer rows per cell compete with the pairs of ids, so only they are refitted.
FEW_ROWS_PER_CELL = 500

# Weak terms

# Their penalty. Higher averages over more of them, which predicts better but takes longer.
WEAK_PENALTY, WEAK_PENALTY_FOR_REGRESSION = 10.0, 120.0
# With room for fewer terms, the rounds shrink alike, and the penalty by this power of that. Higher
# lets a few terms do the work of many, with more variance.
WEAK_SCARCITY = 0.75
# It starts this many times as high, and falls by round. A higher start suits noisier tables, and
# costs rounds.
WEAK_START, WEAK_DECAY = 9.0, 0.79
# The terms in the first round, their growth by round, and the most. Each round costs a sweep.
WEAK_FIRST, WEAK_GROWTH, WEAK_MOST = 32, 1.3, 200
# Candidates per term, and the terms chosen on the same gradients: their quality against time.
WEAK_CANDIDATES, WEAK_BATCH = 20, 8
# Like `REGRIDS` and `SAMPLING_VARIANCE`.
WEAK_REGRIDS, WEAK_SAMPLING_VARIANCE = 0.2, 0.5
# The most cells in one. Finer ones always lower the objective more, and predict worse.
WEAK_CELLS = 1000
# A round must gain this share of the held-out loss, or it is a miss, and a few end the trial.
WEAK_PROGRESS = 0.004
# Rounds that only refine the known crosses come first, or new ones would ride in on their gain.
# More of them leave fewer terms for the new ones.
FIRST_WEAK_ROUNDS = 4
# They bring dozens of crosses, so together they must gain this share of a log loss, or of the root
# of a regression's. From the second share on it need not be clear, as a few rows make up the loss
# of a table with little noise.
WEAK_WORTH, WEAK_SURE = 0.025, 0.06
