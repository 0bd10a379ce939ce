"""Prints a comparison, and saves its JSON, tables, figures and report."""

from dataclasses import asdict
from pathlib import Path

from fairseq_syntax.analysis.compare.answer import answer, notes
from fairseq_syntax.analysis.compare.comparison import Comparison
from fairseq_syntax.analysis.compare.paper import table_files
from fairseq_syntax.analysis.compare.terminal import format_comparison
from fairseq_syntax.analysis.report.outputs import Outputs

_REPORT = "report.html"
_FIGURES = "(control-)?(length|relations|probe)(-worst)?-[0-9]+"


def publish(comparison: Comparison, outputs: Outputs) -> Path | None:
    """Returns the report's path, if there is a folder to save it in."""
    answers = {name: answer(comparison, name) for name in comparison.systems}
    results = {"answers": answers} | asdict(comparison) | {"notes": notes(comparison)}
    if outputs.folder is None:
        outputs.publish(results, format_comparison(comparison))
        return None
    from fairseq_syntax.analysis.compare.figures import draw_comparison
    from fairseq_syntax.analysis.compare.report import render_report

    figures = draw_comparison(comparison)
    texts = {_REPORT: render_report(comparison, figures)} | table_files(comparison)
    outputs.publish(results, format_comparison(comparison), lambda: figures, texts, _FIGURES)
    return outputs.folder / _REPORT
