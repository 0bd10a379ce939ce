"""Parses the sentence that an output is to be like, for --like."""

from functools import cached_property

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import compose
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.parsers.line_parser import LineParser
from fairseq_syntax.parsers.loading import load_tree_parser
from fairseq_syntax.parsers.settings import choose_parser
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask
from fairseq_syntax.text.languages import language_code


class ExampleParser:
    """Uses the parser for the target language that is named or saved."""

    def __init__(self, task: SyntaxTask) -> None:
        self.task = task

    @cached_property
    def settings(self) -> ParserSettings | None:
        """To a model that reads parses, the parser's flags mean the source's parser."""
        task, cfg = self.task, self.task.cfg
        makes_brackets = task.makes_trees and not task.is_headed
        if not task.metadata or not makes_brackets or task.raw_input.needs_graphs:
            return None
        saved = task.metadata.parser_settings(task.folders[0].path)
        if saved and language_code(saved.lang) != language_code(cfg.target_lang):
            saved = None
        return choose_parser(saved, cfg.parser, cfg.parser_model, cfg.target_lang)

    def __call__(self, sentence: str) -> Tree:
        if not sentence.strip():
            return Tree()
        ((tree, problem),) = self._parser.parse([compose(sentence)])
        if problem:
            raise InputError(f"the sentence cannot be parsed: {problem}")
        return parse_tree(str(tree))  # With labels as in the training trees.

    @cached_property
    def _parser(self) -> LineParser[Tree]:
        if not self.settings:
            raise InputError(
                "it needs a constituency parser for the target language, as --parser or "
                "--parser-model, and a model that neither reads parses nor writes dependencies; "
                "or give the shape as a template"
            )
        return load_tree_parser(self.settings, "cpu")
