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
from fairseq_syntax.analysis.compare.tables import score_format

_RELATIONS = {
    "better": "better than",
    "worse": "worse than",
    "tie": "not measurably different from",
    "mixed": "not clearly different from",
    "untested": "impossible to test against",
    "identical": "identical to",
}
# The first of these that the test against the baseline or the control gives is the answer.
_DOUBTS = {
    "worse": "No",
    "identical": "No",
    "tie": "Not measurably",
    "mixed": "Unclear",
    "untested": "Unclear",
}


@dataclass
class Answer:
    """Whether one system helped, and where.

    `verdict` is against the baseline. `scope` is `outputs` if a test had one run a side, and
    otherwise `systems`. Only then can `helped` be true: the system beat baseline and control.
    """

    verdict: str
    headline: str
    where: str
    scope: str = "outputs"
    control_verdict: str | None = None
    helped: bool = False


def answer(comparison: Comparison, name: str) -> Answer:
    views = [view for view in comparison.views() if name in view.systems]
    verdicts = [_overall_verdict(view, name) for view in views]
    spans_runs = all(view.spans_runs(name) for view in views)
    helped = spans_runs and name != comparison.control and {*verdicts} == {"better"}
    is_tested = verdicts[-1] not in ("untested", "identical")
    where = _where(views[-1], views[-1].systems[name]) if is_tested else ""
    headline = _headline(comparison, name, verdicts, spans_runs)
    headline += "".join(_dissent(view, name, verdict) for view, verdict in zip(views, verdicts))
    scope, over_control = "systems" if spans_runs else "outputs", [*verdicts, None][1]
    return Answer(verdicts[0], headline, where, scope, over_control, helped)


def question(comparison: Comparison) -> str:
    """The title. Single runs cannot tell whether syntax helped, so it is not asked of them."""
    answers = (answer(comparison, n) for n in comparison.systems if n != comparison.control)
    if any(said.scope == "systems" for said in answers):
        return "Did syntax help, and where?"
    return "Do these outputs differ, and where?"


def notes(comparison: Comparison) -> list[str]:
    """What was renamed or left untested."""
    system = next(iter(comparison.systems.values()))  # The groups are the same for each.
    small = [g.name for g in system.lengths + system.relations if g.all.count < MIN_SENTENCES]
    untested = f"Too small to test, with fewer than {MIN_SENTENCES} sentences: {', '.join(small)}."
    return comparison.notes + [untested] * bool(small)


def limits(comparison: Comparison) -> list[str]:
    """What the answers cannot tell, for want of runs or of a control."""
    pairs = [(view, name) for view in comparison.views() for name in view.systems]
    sides = (side for view, n in pairs if view.spans_runs(n) for side in (view.baseline, n))
    lone = [side for side in dict.fromkeys(sides) if comparison.run_count(side) == 1]
    sentences = {
        "With one run a side, a test speaks only of those two outputs: two seeds of one model "
        "often differ as much. To compare systems, give several runs of each with --system.": any(
            not view.spans_runs(name) for view, name in pairs
        ),
        f"There is one run of {', '.join(lone)}. A test against several runs assumes that it "
        "would vary as much as they do.": lone,
        "There is no --control, so a gain may come from anything in which the systems differ.": (
            comparison.has_runs and comparison.control is None
        ),
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def caveat(comparison: Comparison) -> str:
    worst = f"worst {comparison.worst_percent}%"
    return (
        f"Any other system tends to look better on the baseline's {worst}, by regression to the "
        "mean: those sentences were picked for the baseline's bad luck. The mirror is the system's "
        f"own {worst}, where the baseline looks better for the same reason. If the gain on one "
        "side is as large as the loss on the other, neither shows anything, whatever its p-value."
    )


def _headline(comparison: Comparison, name: str, verdicts: list[str], spans_runs: bool) -> str:
    """From the verdicts against the baseline and, if there is one, against the control."""
    if name == comparison.control:
        subject = "The control" if spans_runs else "The control's output"
    else:
        lead = next((lead for doubt, lead in _DOUBTS.items() if doubt in verdicts), "Yes")
        subject = f"{lead}: it" if spans_runs else "This output"
    sides = ("the baseline", "the control") if spans_runs else ("the baseline's", "the control's")
    found = ", and ".join(f"{_RELATIONS[verdict]} {side}" for verdict, side in zip(verdicts, sides))
    untested = comparison.systems[name].differences[comparison.metric].t_test.untested
    reason = f", with {untested}" if verdicts[0] == "untested" else ""
    return f"{subject} is {found}, by {metric_title(comparison.metric)}{reason}."


def _dissent(comparison: Comparison, name: str, verdict: str) -> str:
    """The other metrics that come to another verdict, or whose corpus scores go the other way."""
    side = "control" if comparison.baseline == comparison.control else "baseline"
    direction, text = {"better": 1, "worse": -1}.get(verdict, 0), ""
    for metric, other in comparison.systems[name].differences.items():
        found, gain = _verdict(other), other.corpus_gain
        if found not in (verdict, "untested") or gain * direction < 0:
            change = f"{gain:+{score_format(comparison, metric)}}"
            text += f" {metric_title(metric)} disagrees: {change}, {_RELATIONS[found]} the {side}."
    return text


def _overall_verdict(comparison: Comparison, name: str) -> str:
    system = comparison.systems[name]
    verdict = _verdict(system.differences[comparison.metric])
    is_same = system.same_translations == comparison.sentences
    return "identical" if verdict == "untested" and is_same else verdict


def _verdict(difference: Difference) -> str:
    """Where there are two tests, they must agree."""
    test = difference.t_test
    if test.untested:
        return "untested"
    outcomes = [
        (test.p_corrected, test.gain or 0.0),
        (difference.corpus_p_corrected, difference.corpus_gain),
    ]
    verdicts = {
        ("better" if gain > 0 else "worse") if is_significant(p) else "tie"
        for p, gain in outcomes
        if p is not None
    }
    return verdicts.pop() if len(verdicts) == 1 else "mixed"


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
    start = "Against the control: " if comparison.baseline == comparison.control else ""
    return start + " ".join(sentence for sentence, applies in sentences.items() if applies)
