"""The source's codec for a data-bin whose pipeline may have a step that we were not told of."""

from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.codecs.pipeline_files import NO_RAW_TEXT
from fairseq_syntax.errors import InputError


class CutPipeline(Pipeline):
    """Takes text in pieces, as fairseq does, and refuses to cut any."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CutPipeline, super().__reduce__()[1]

    def symbols(self, line: str) -> list[str]:
        raise InputError(
            f"this model takes only text in pieces, through fairseq's commands: {NO_RAW_TEXT}"
        )

    def is_cut(self, line: str) -> bool:
        return True
