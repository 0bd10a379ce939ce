"""A comparison in plain words. Only sentences picked without a look at their scores count."""

from dataclasses import dataclass

from fairseq_syntax.analysis.compare.comparison import (
    Comparison,
    Difference,
    SystemResult,
    metric_title,
)
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import MIN_SENTENCES, is_significant
from fairseq_syntax.analysis.compare.tables import format_p, score_format

_HEADLINES = {
    "better": "Yes: it is better than the baseline.",
    "worse": "No: it is worse than the baseline.",
    "tie": "Not measurably: the difference could be chance.",
    "mixed": "Unclear: the t-test and the bootstrap disagree.",
    "untested": "No test is possible.",
    "identical": "No: its translations are identical to the baseline's.",
}
_BY_OTHERS = {"better": "better", "worse": "worse", "tie": "within chance", "mixed": "unclear"}


@dataclass
class Answer:
    """Whether one system helped, on what evidence, and where."""

    verdict: str
    headline: str
    evidence: str
    where: str


def answer(comparison: Comparison, name: str) -> Answer:
    system = comparison.systems[name]
    verdict = _verdict(system.differences[comparison.metric])
    if verdict == "untested" and system.same_translations == comparison.sentences:
        return Answer("identical", _HEADLINES["identical"], "There is nothing to test.", "")
    where = "" if verdict == "untested" else _where(comparison, system)
    return Answer(verdict, _HEADLINES[verdict], _evidence(comparison, system), where)


def notes(comparison: Comparison) -> list[str]:
    """What was renamed or left untested."""
    system = next(iter(comparison.systems.values()))  # The groups are the same for each.
    small = [g.name for g in system.lengths + system.relations if g.all.count < MIN_SENTENCES]
    untested = f"Too small to test, with fewer than {MIN_SENTENCES} sentences: {', '.join(small)}."
    return comparison.notes + [untested] * bool(small)


def caveat(comparison: Comparison) -> str:
    worst = f"worst {comparison.worst_percent}%"
    return (
        f"Any other system tends to look better on the baseline's {worst}, by regression to the "
        "mean: those sentences were picked for the baseline's bad luck. The mirror is the system's "
        f"own {worst}, where the baseline looks better for the same reason. If the gain on one "
        "side is as large as the loss on the other, neither shows anything, whatever its p-value."
    )


def _verdict(difference: Difference) -> str:
    """Where there are two tests, they must agree."""
    test = difference.t_test
    if test.untested:
        return "untested"
    outcomes = [
        (test.p_corrected, test.gain or 0.0),
        (difference.bootstrap_p_corrected, difference.corpus_gain),
    ]
    verdicts = {
        ("better" if gain > 0 else "worse") if is_significant(p) else "tie"
        for p, gain in outcomes
        if p is not None
    }
    return verdicts.pop() if len(verdicts) == 1 else "mixed"


def _evidence(comparison: Comparison, system: SystemResult) -> str:
    difference, spec = system.differences[comparison.metric], score_format(comparison)
    test, title = difference.t_test, metric_title(comparison.metric)
    text = f"Mean sentence {title} changes by {test.gain:+{spec}}"
    if test.untested:
        text += f", with {test.untested}."
    else:
        p_values = {"t-test": test.p_corrected, "bootstrap": difference.bootstrap_p_corrected}
        tests = ", ".join(f"{name} {_p(p)}" for name, p in p_values.items() if p is not None)
        text += f" ± {test.margin:{spec}} ({tests})."
    others = [
        f" By {metric_title(metric)} it is {_BY_OTHERS[verdict]}."
        for metric, other in system.differences.items()
        if metric != comparison.metric and (verdict := _verdict(other)) in _BY_OTHERS
    ]
    return text + "".join(others)


def _where(comparison: Comparison, system: SystemResult) -> str:
    if not system.lengths:
        return "To see where, pass the source as text or CoNLL-U with --source."
    spec = score_format(comparison)
    groups = system.lengths + system.relations
    kinds = "length or relation" if system.relations else "length"
    if not any(group.all.p is not None for group in groups):
        return f"No {kinds} has enough sentences to test."

    def listed(chosen: list[Group], against_rest: bool = False) -> str:
        """The largest changes first."""
        chosen = sorted(chosen, key=lambda group: -abs(group.all.gain or 0.0))
        parts = [
            f"{g.name} {g.all.gain:+{spec}}"
            + (f" against {g.gain_elsewhere:+{spec}} elsewhere" if against_rest else "")
            for g in chosen[:4]
        ]
        return ", ".join(parts) + f" and {len(chosen) - 4} more" * (len(chosen) > 4)

    changed = [group for group in groups if is_significant(group.all.p_corrected)]
    gains = [group for group in changed if (group.all.gain or 0.0) > 0]
    losses = [group for group in changed if (group.all.gain or 0.0) < 0]
    special = [group for group in groups if is_significant(group.contrast_p_corrected)]
    contrasted = any(group.contrast_p_corrected is not None for group in groups)
    sentences = {
        f"It gains in these groups: {listed(gains)}.": gains,
        f"It loses in these groups: {listed(losses)}.": losses,
        f"No {kinds} shows a significant gain or loss.": not changed,
        f"Significantly unlike the rest: {listed(special, against_rest=True)}.": special,
        "No group differs significantly from the rest.": changed and contrasted and not special,
        "To see relations too, pass a parsed source in CoNLL-U.": not system.relations,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _p(p: float) -> str:
    return "p < 0.001" if format_p(p).startswith("<") else f"p = {format_p(p)}"
