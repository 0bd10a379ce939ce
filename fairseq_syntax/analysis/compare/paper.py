"""A comparison's tables as files: LaTeX for a paper, and CSV with the numbers unrounded."""

from collections.abc import Iterator

from fairseq_syntax.analysis.compare.comparison import Comparison, Difference, metric_title
from fairseq_syntax.analysis.compare.groups import Group
from fairseq_syntax.analysis.compare.significance import LEVEL, is_significant
from fairseq_syntax.analysis.compare.tables import format_p, score_format
from fairseq_syntax.analysis.report.table_files import latex_text, to_csv, to_latex

_DAGGER = r"$^\dagger$"
_ONE_RUN = f"{_DAGGER}One run a side: a test of two outputs, not of two systems."


def table_files(comparison: Comparison) -> dict[str, str]:
    """The content of each file, by its name."""
    return {
        "table-scores.tex": _scores_latex(comparison),
        "table-scores.csv": to_csv([*_score_records(comparison)]),
        "table-groups.tex": _groups_latex(comparison),
        "table-groups.csv": to_csv([*_group_records(comparison)]),
    }


def _scores_latex(comparison: Comparison) -> str:
    """A block for each metric, with each system's corpus score and its gains."""
    views = comparison.views()
    blocks = []
    for metric, by_system in comparison.run_scores.items():
        spec = score_format(comparison, metric)
        rows: list[list[str]] = []
        for name, scores in by_system.items():
            spread = "" if scores.sd is None else rf" \pm {scores.sd:{spec}}"
            row = ["" if rows else metric_title(metric), _name(comparison, name)]
            row += [str(len(scores.runs)), f"${scores.mean:{spec}}{spread}$"]
            for view in views:
                if name not in view.systems:
                    row += ["", ""]
                    continue
                difference = view.systems[name].differences[metric]
                p = _corrected_p(difference)
                mark = "" if view.spans_runs(name) else _DAGGER
                p_text = "--" if p is None else f"${format_p(p)}${mark}"
                row += [f"${difference.corpus_gain:+{spec}}$", p_text]
            rows.append(row)
        blocks.append(rows)
    sections = [("", ["Metric", "System", "Runs", "Score"])]
    sections += [(f"Over {latex_text(view.baseline)}", ["Gain", "$p$"]) for view in views]
    spread_note = r"Mean $\pm$ standard deviation over runs. " * comparison.has_runs
    notes = [f"{spread_note}Holm's correction is applied to $p$.", *_one_run_note(comparison)]
    return to_latex(sections, blocks, 2, notes)


def _groups_latex(comparison: Comparison) -> str:
    """A row for each length and relation, and a column of gains for each pair of systems."""
    spec, sections = score_format(comparison), [("", ["Sentences", "$n$"])]
    columns = []
    for view in comparison.views():
        names = [latex_text(name) + _DAGGER * (not view.spans_runs(name)) for name in view.systems]
        sections.append((f"Over {latex_text(view.baseline)}", names))
        columns += [([s.overall], s.lengths, s.relations) for s in view.systems.values()]

    def gain(group: Group) -> str:
        star = "^*" if is_significant(group.all.p_corrected) else r"\phantom{^*}"
        return "--" if group.all.gain is None else f"${group.all.gain:+{spec}}{star}$"

    blocks = [
        [[latex_text(row[0].name), str(row[0].all.count), *map(gain, row)] for row in zip(*kind)]
        for kind in zip(*columns)
    ]
    notes = [
        f"Gains in mean sentence {metric_title(comparison.metric)}.",
        f"$^*p < {LEVEL}$, after Holm's correction.",
    ]
    return to_latex(sections, [*filter(None, blocks)], 1, notes + _one_run_note(comparison))


def _score_records(comparison: Comparison) -> Iterator[dict[str, object]]:
    roles = {comparison.baseline: "baseline", comparison.control: "control"}
    for metric, by_system in comparison.run_scores.items():
        for name, scores in by_system.items():
            record = {"metric": metric, "system": name, "role": roles.get(name, "system")}
            numbers = {"runs": len(scores.runs), "mean": scores.mean, "sd": scores.sd}
            for view, role in zip(comparison.views(), roles.values()):
                found = view.systems[name].differences[metric] if name in view.systems else None
                numbers[f"gain_over_{role}"] = found.corpus_gain if found else None
                numbers[f"p_corrected_over_{role}"] = _corrected_p(found) if found else None
            yield {**record, **numbers}


def _group_records(comparison: Comparison) -> Iterator[dict[str, object]]:
    numbers = "count", "baseline_mean", "system_mean", "gain", "margin", "p", "p_corrected"
    for view in comparison.views():
        for name, system in view.systems.items():
            for group in system.overall, *system.lengths, *system.relations:
                yield {
                    "metric": comparison.metric,
                    "system": name,
                    "baseline": view.baseline,
                    "scope": view.scope(name),
                    "group": group.name,
                    **{key: getattr(group.all, key) for key in numbers},
                    "contrast_p_corrected": group.contrast_p_corrected,
                }


def _corrected_p(difference: Difference) -> float | None:
    """That of the corpus score. A metric with no test for it is a mean of sentence scores."""
    p = difference.corpus_p_corrected
    return difference.t_test.p_corrected if p is None else p


def _name(comparison: Comparison, name: str) -> str:
    return latex_text(name) + " (control)" * (name == comparison.control != "control")


def _one_run_note(comparison: Comparison) -> list[str]:
    spans = (view.spans_runs(name) for view in comparison.views() for name in view.systems)
    return [] if all(spans) else [_ONE_RUN]
