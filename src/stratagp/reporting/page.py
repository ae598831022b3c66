"""The report as HTML. All text passes through `escape`, and pictures are images, not markup."""

import base64
import io
from collections.abc import Callable, Iterator
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from stratagp import plots
from stratagp.estimators.saving import replacing
from stratagp.estimators.supervised import Supervised
from stratagp.plots.style import BLUE, GREY, axes, literal
from stratagp.reporting import assessment
from stratagp.reporting.assessment import Rows, Trial

_EFFECTS, _SUSPECTS, _SUSPECT_INPUTS = 12, 20, 8
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _picture(description: str, draw: Callable[[Any], Any], height: float = 3.6) -> str:
    figure, file = Figure(figsize=(4.8, height), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(file, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'


def _grid(pictures: list[str]) -> str:
    return f'<div class="grid">{"".join(pictures)}</div>'


def _table(frame: pd.DataFrame, index: bool, digits: int = 4) -> str:
    def shown(value: Any) -> str:
        return (
            ""
            if pd.isna(value)
            else f"{value:.{digits}g}"
            if isinstance(value, float)
            else str(value)[:60]
        )

    html = frame.astype(object).map(shown).to_html(index=index, border=0, escape=True)
    return f'<div class="wide" tabindex="0">{html}</div>'


def _scores(trial: Trial, target: int) -> Iterator[str]:
    if is_classifier(trial.model):
        scores, share = assessment.class_scores(trial), "Accuracy"
        guide = "Lower log-loss means better probabilities."
    else:
        scores, share = assessment.regression_scores(trial, target), "95% coverage"
        guide = "Lower RMSE and CRPS are better, and so is a higher log-likelihood."
    yield _tag("h2", "Held-out scores")
    yield _tag("p", f"{trial.words} The baselines learn from the same rows. {guide}")
    yield _table(scores.assign(**{share: scores[share].map("{:.1%}".format)}), index=True)


def _checks(trial: Trial, target: int) -> Iterator[str]:
    given, drawn = (trial.held.seen_by(trial.model), trial.held.table, trial.held.given), {}
    if is_classifier(trial.model):
        drawn["Predicted against actual classes"] = lambda ax: plots.confusion(*given, ax=ax)
        drawn["Calibration"] = lambda ax: plots.reliability(*given, ax=ax)
    else:
        drawn["Predicted against actual"] = lambda ax: plots.predictions(
            *given, target=target, ax=ax
        )
        drawn["Calibration"] = lambda ax: plots.calibration(*given, target=target, ax=ax)
    yield _tag("h2", "Predictions and calibration")
    yield _tag("p", "On the held-out rows. A model that is right and honest follows the diagonals.")
    yield _grid([_picture(*each) for each in drawn.items()])


def _inputs(model: Any, trial: Trial, target: int) -> Iterator[str]:
    growth = assessment.importances(trial, target)

    def bars(ax: Any) -> None:
        names = [literal(name[:30]) for name in growth.index[::-1]]
        axes(ax).barh(range(len(names)), growth[::-1] - 1, left=1, color=BLUE, tick_label=names)
        ax.axvline(1, color=GREY, linewidth=1)
        ax.set(xlabel="error when shuffled / usual error")

    yield _tag("h2", "Which inputs matter")
    yield _tag("p", "How much the held-out error grows when one input's values are shuffled.")
    described = "; ".join(f"{name}: {value:.2f}" for name, value in growth.items())
    yield _grid([_picture(described, bars, 1.2 + 0.24 * len(growth))])
    if is_classifier(model):
        return

    def effect(name: str) -> str:
        def draw(ax: Any) -> None:
            plots.effect(model, name, target=target, ax=ax).set_title("")

        return _picture(f"Effect of {name}", draw, 3.0)

    more = f" These are the {_EFFECTS} that matter most." * (len(model.encoder_.used) > _EFFECTS)
    yield _tag("h2", "Each input's effect")
    yield _tag(
        "p", f"The prediction and its 95% interval, with the other inputs at their medians.{more}"
    )
    yield _grid(list(map(effect, growth.index[:_EFFECTS])))


def _suspects(trial: Trial, target: int) -> Iterator[str]:
    found, checked = assessment.suspects(trial, target)
    yield _tag("h2", "Suspect rows")
    if found.empty:
        yield _tag(
            "p", f"None of the {checked:,} rows checked is too unlikely for a table of this size."
        )
        return
    yield _tag(
        "p",
        f"Of {checked:,} rows checked, {len(found):,} would be very unlikely under the model; look "
        "for a slip or a special cause. The chance is that of a value at least so far out."
        + f" The first {_SUSPECTS} are shown."
        * (len(found) > _SUSPECTS),
    )
    own = found["own"].assign(chance=found["own", "chance"].map("{:.1g}".format))
    shown = pd.concat([own, found["inputs"].iloc[:, :_SUSPECT_INPUTS]], axis=1)
    yield _table(shown.head(_SUSPECTS), index=False, digits=8)


def _body(model: Any, trial: Trial) -> Iterator[str]:
    for target, name in enumerate(model.target_names_):
        yield _tag("h1", f"Predicting {name}")
        if pd.isna(trial.held.Y[:, target]).all():
            yield _tag("p", "None of the held-out rows has a value of this target.")
            continue
        yield from _scores(trial, target)
        yield from _checks(trial, target)
        yield from _inputs(model, trial, target)
        yield from _suspects(trial, target)
    yield _tag("h2", "The model")
    yield f'<pre class="wide" tabindex="0">{escape(model.summary())}</pre>'


def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | Path,
    *,
    test: tuple[Any, ...] | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    noise_variance: Any = None,
) -> None:
    """Write one HTML page about a fitted regressor or classifier and its training rows X and y.

    The page quotes some of those rows.

    Args:
        test: Inputs and targets that the model has not seen. Without them, a copy of the model is
            fitted to four fifths of the rows and scored on the rest.
        groups: A label for each row; a group is held out whole.
        sample_weight: As it was given to `fit`.
        noise_variance: The same. The test rows' known noise is a third entry of `test`.
    """
    if not isinstance(model, Supervised):
        raise TypeError(f"a report needs a GP regressor or classifier, not {type(model).__name__}")
    check_is_fitted(model)
    with replacing(path) as temporary:
        rows = Rows.of(model, X, y, noise_variance, sample_weight, groups)
        if test is None:
            trial = assessment.hold_out(model, rows)
        else:
            held = Rows.of(model, *test)
            trial = Trial(model, rows, held, f"{len(held.Y):,} test rows were given.", False)
        head = [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            _tag("title", f"Predicting {', '.join(model.target_names_)}"),
            f"<style>{(resources.files(__package__) / 'page.css').read_text()}</style>",
            "</head><body>",
        ]
        temporary.write_text("\n".join([*head, *_body(model, trial), "</body></html>"]), "utf-8")
