"""A comparison's verdicts, and the sentences that state them and their limits."""

from dataclasses import dataclass

from fairseq_syntax.analysis.compare.comparison import Comparison, metric_title
from fairseq_syntax.analysis.compare.significance import is_significant

_WORDING = {
    "better": "better than",
    "worse": "worse than",
    "tie": "not measurably different from",
    "mixed": "not clearly different from",
    "untested": "impossible to test against",
    "identical": "identical to",
}


@dataclass
class Answer:
    """Whether one system helped, and in which groups its gain differs from that elsewhere.

    `verdict` is against the baseline. `scope` is `outputs` if a test had one run a side, and
    otherwise `systems`. Only then can `helped` be true: the system beat baseline and control.
    """

    verdict: str
    headline: str
    where: str
    scope: str
    control_verdict: str | None
    helped: bool


def answer(comparison: Comparison, name: str) -> Answer:
    views = [view for view in comparison.views() if name in view.systems]
    verdicts = [view.verdict(name) for view in views]
    spans_runs = all(view.spans_runs(name) for view in views)
    sides = zip(verdicts, ("baseline", "control"))
    found = ", and ".join(f"{_WORDING[verdict]} the {side}" for verdict, side in sides)
    headline = f"This {'system' if spans_runs else 'output'} is {found}"
    headline += f", by {metric_title(comparison.metric)}"
    for metric in comparison.scores:
        if any(_disagrees(view, name, metric) for view in views):
            headline += f"; {metric_title(metric)} disagrees"
    system = views[-1].systems[name]
    groups = system.lengths + system.relations
    where = ", ".join(g.name for g in groups if is_significant(g.contrast_p_corrected))
    return Answer(
        verdict=verdicts[0],
        headline=f"{headline}.",
        where=where and f"Its gain differs from that on the other sentences for: {where}.",
        scope="systems" if spans_runs else "outputs",
        control_verdict=verdicts[1] if verdicts[1:] else None,
        helped=spans_runs and name != comparison.control and {*verdicts} == {"better"},
    )


def limits(comparison: Comparison) -> list[str]:
    """What the answers cannot tell, for want of runs or of a control."""
    sentences = []
    if comparison.has_single_pair:
        sentences.append(
            "With one run a side, a test speaks only of those two outputs: two seeds of one model "
            "often differ as much. To compare systems, give several runs of each with --system."
        )
    if comparison.has_runs and 1 in map(comparison.run_count, comparison.scores[comparison.metric]):
        sentences.append("A test of one run against several assumes that both sides vary alike.")
    if comparison.has_runs and comparison.control is None:
        sentences.append("Without a --control, a gain may come from anything that differs.")
    return sentences


def _disagrees(view: Comparison, name: str, metric: str) -> bool:
    """Whether it comes to another verdict than the leading metric, or its gain has another sign."""
    verdict, gain = view.verdict(name), view.systems[name].differences[metric].corpus_gain
    is_opposed = gain * {"better": 1, "worse": -1}.get(verdict, 0) < 0
    return is_opposed or view.verdict(name, metric) not in (verdict, "untested")
