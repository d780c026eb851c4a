"""What to write in place of the functions and names of R, brms, glmmTMB, patsy and Bambi that formulas here lack."""

from collections.abc import Iterable

from auglm.messages import nearest, unknown

_NEW_COLUMN = "Make it a column of the data first"
_REMEDIES = {
    "cut cut2 pd.cut cut_width cut_interval findInterval digitize": f"{_NEW_COLUMN}, with pandas.cut.",
    "qcut pd.qcut ntile cut_number": f"{_NEW_COLUMN}, with pandas.qcut.",
    "lag lead shift L": f"{_NEW_COLUMN}, with .shift().",
    "diff": f"{_NEW_COLUMN}, with .diff().",
    "rank": f"{_NEW_COLUMN}, with .rank().",
    "cumsum": f"{_NEW_COLUMN}, with .cumsum().",
    "quantile percentile IQR mad": "Compute the number first, and write it in the formula.",
    "ave": f"{_NEW_COLUMN}, with .groupby(...).transform('mean').",
    "is.na isna isnan": f"Rows with missing values are dropped. {_NEW_COLUMN}, with .isna().",
    "as.Date as.POSIXct year month difftime": f"{_NEW_COLUMN}, with pandas.to_datetime and .dt.",
    "interaction paste paste0": "Write a:b for the combinations of two factors.",
    "as.character str": "Write factor(x) for a factor. To turn labels into numbers, use pandas.to_numeric first.",
    "B binary": "Write I(x == 'level').",
    "as.logical bool": "Write I(x != 0), or I(x == 'level').",
    "between": "Write I(low <= x <= high).",
    "isin": "Write I(x %in% c('a', 'b')).",
    "case_when": "Nest ifelse(test, yes, no).",
    "fct_relevel reorder fct_rev": "Write relevel(f, 'reference') or factor(f, levels=c('a', 'b')).",
    "ordered as.ordered": "Write factor(x), or C(x, Poly) for the contrasts that R gives an ordered factor.",
    "pd.Categorical get_dummies pd.get_dummies": "Write C(x).",
    "zscore stats.zscore": "Write scale(x).",
    "polym pol": "Write poly(x, 2), or poly(x, 2) * poly(z, 2) for two variables.",
    "cr rcs nsk": "Write ns(x, df=4) for a natural cubic spline.",
    "te ti t2": "For a surface, write s(scale(x), scale(y)).",
    "lo pspline gp hsgp": "Write s(x) for a curve of unknown shape.",
    "cc": "For a cycle, write s(x, period=12), with the length of the cycle.",
    "mo": "There are no monotonic effects. C(x) gives each level its own coefficient.",
    "us": "Write (x | g) for correlated group effects.",
    "diag": "Write (x || g) for independent group effects.",
    "Error frailty": "Write (1 | g) for an effect of each group.",
    "ar arma corAR1 corCAR1": "Write (1 | ar1(t)), or (1 | ar1(t, by=id)) for a series in each group.",
    "car besag bym mrf": "Write (1 | icar(g, W)) or (1 | bym2(g, W)), with Model(..., matrices={'W': neighbours}).",
    "propto equalto": "Write (1 | gr(g, cov=A)), with Model(..., matrices={'A': frame}).",
    "mvbind": "Fit a model to each response.",
}
FUNCTION_REMEDIES = {name: remedy for names, remedy in _REMEDIES.items() for name in names.split()}
_RELATIONS = {
    "gr": "(1 | gr(g, cov=A))",
    "rw1": "(1 | rw1(t))",
    "ar1": "(1 | ar1(t)), or (1 | ar1(t, by=id)) for a series in each group",
    "icar": "(1 | icar(g, W))",
    "bym2": "(1 | bym2(g, W))",
}
"""These exist, but only after a bar."""
NAME_REMEDIES = {
    "T": "Write TRUE in full.",
    "F": "Write FALSE in full.",
    "Intercept": "Write 1 for the intercept. It is there unless 0 removes it, and its prior is on its own scale.",
    **dict.fromkeys(["NA", "np.nan"], "To leave rows out, remove them from the data."),
}


def unknown_function(name: str, valid: Iterable[str]) -> ValueError:
    """The error for a function that does not exist here, with what to write instead."""
    if name in _RELATIONS:
        return ValueError(f"{name}() must stand alone after the bar of a group term, as in {_RELATIONS[name]}.")
    choices = list(valid)
    owner, _, method = name.rpartition(".")
    remedy = FUNCTION_REMEDIES.get(name) or FUNCTION_REMEDIES.get(method)
    if not remedy and owner and method in choices:
        remedy = f"Write it as {method}(...), with the column inside the parentheses."
    if remedy:
        return ValueError(f"Unknown function {name!r}. {remedy}")
    # One letter more or less makes another function, as with exp2 and dnorm, so in a short name only a swap is a slip.
    guess = nearest(name, choices)
    if guess and (len(name) > 5 or sorted(name.lower()) == sorted(guess.lower())) and not name.endswith(guess):
        return unknown("function", name, choices)
    return unknown("function", name, choices, "Compute it beforehand, as a column of the data or of the draws.")
