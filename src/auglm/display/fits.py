"""A fit as text or HTML: the model in brief, how it was sampled, the summary, and any doubts."""

import textwrap

from auglm.display.equations import likelihood, title
from auglm.display.markup import html_page
from auglm.posterior.diagnostics import convergence_problems
from auglm.posterior.smooths import small_bases
from auglm.posterior.tables import Table
from auglm.specification.run import Run
from auglm.specification.specification import Specification


def _heading(specification: Specification) -> str:
    return "; ".join(filter(None, [title(specification), likelihood(specification).remark]))


def _notes(specification: Specification, run: Run, has_warned: bool) -> list[str]:
    chains, draws = next(iter(run.posterior.values())).shape[:2]
    seconds = run.seconds["warmup"] + run.seconds["sampling"]
    how = f"{run.method}: {chains} chain{'s' * (chains > 1)} of {draws:,} draws in {seconds:.3g} s."
    problems = None if has_warned else convergence_problems(specification, run)
    how += " The chains have not converged, as fit() warned." * has_warned
    return [
        how,
        *specification.notes,
        *small_bases(specification, run.posterior),
        *([f"Warning: {problems}"] if problems else []),
    ]


def fit_as_text(specification: Specification, run: Run, summary: Table, has_warned: bool) -> str:
    notes = [textwrap.fill(note, 100, break_on_hyphens=False) for note in _notes(specification, run, has_warned)]
    return "\n".join([*specification.design.formulas, _heading(specification), "", repr(summary), "", *notes])


def fit_as_html(specification: Specification, run: Run, summary: Table, has_warned: bool) -> str:
    formulas = specification.design.formulas
    return html_page(formulas, _heading(specification), summary._repr_html_(), _notes(specification, run, has_warned))
