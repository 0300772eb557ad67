"""Column indices of a row's `features` and `records`. The history stores both arrays."""

# The greedy price, followed by a grid over the row's price range.
CANDIDATE_COUNT = 11

# Columns of `features`. PRIOR_LEVEL and PRIOR_STEEPNESS are the warm start's predictions, TIME is
# the row's sequence number, and the context starts at CONTEXT.
ITEM, REFERENCE, VOLUME, PRIOR_LEVEL, PRIOR_STEEPNESS, TIME, CONTEXT = range(7)

# Columns of `records`. Prices and COST are divided by REFERENCE. EXPECTED is the scaled demand
# predicted at PRICE. CANDIDATES and PROBABILITIES each start a block of CANDIDATE_COUNT columns.
PRICE, DEMAND, EXPECTED, COST, LOW, HIGH, CANDIDATES = range(7)
PROBABILITIES = CANDIDATES + CANDIDATE_COUNT
RECORD_WIDTH = PROBABILITIES + CANDIDATE_COUNT
