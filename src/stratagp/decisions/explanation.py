"""The outcome of a search in plain words."""

import textwrap
from collections.abc import Sequence

from stratagp.decisions.search import Verdict


def explain(name: str, verdicts: Sequence[Verdict], validation: str, notes: Sequence[str]) -> str:
    *tried, stack = verdicts
    kept = sorted((each for each in tried if each.kept), key=lambda each: -each.share)
    likeliest = max(tried, key=lambda each: each.log_likelihood)
    closest = min(tried, key=lambda each: each.rmse)
    parts = [
        f"{each.words} ({f'{each.share:.0%}' if each.share >= 0.01 else 'for the intervals only'})"
        for each in kept
    ]
    sentences = [
        f"For {name!r}, {len(tried)} model{'s were' if len(tried) > 1 else ' was'} tried and "
        f"judged on {validation}, by likelihood and by error.",
        f"The model with {likeliest.words} gave those rows the highest likelihood, and "
        + ("also" if closest is likeliest else f"that with {closest.words} had")
        + " the smallest error.",
        f"The prediction {'combines' if len(kept) > 1 else 'uses'} {'; '.join(parts)}.",
        f"With its intervals fitted to the same rows, it scores "
        f"{stack.log_likelihood - likeliest.log_likelihood:+.3f} nats a row against the best "
        "single model.",
        *notes,
    ]
    width = max(len(each.words) for each in verdicts)
    table = [f"  {'model':<{width}}  {'method':<17}  log-likelihood  {'RMSE':>10}  share"] + [
        f"  {each.words:<{width}}  {each.method:<17}  {each.log_likelihood:14.3f}  "
        f"{each.rmse:10.4g}  {f'{each.share:5.0%}' if each.kept else ''}".rstrip()
        for each in verdicts
    ]
    return "\n".join([textwrap.fill(" ".join(sentences), 100), "", *table])
