"""Parses the sentence that an output is to be like, for --like."""

from collections.abc import Callable
from functools import cached_property

from fairseq import utils

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.parsers.loading import load_tree_parser
from fairseq_syntax.parsers.settings import choose_parser
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.scripts import language_code
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask


class ExampleParser:
    """Uses the parser for the target language, if one is named or saved, and else the models."""

    def __init__(self, task: SyntaxTask) -> None:
        self.task = task

    @cached_property
    def settings(self) -> ParserSettings | None:
        """To a model that reads parses, the parser's flags mean the source's parser."""
        task, cfg = self.task, self.task.cfg
        if (
            not task.metadata
            or not task.makes_trees
            or task.is_headed
            or task.raw_input.needs_graphs
        ):
            return None
        saved = task.metadata.parser_settings(task.folders[0].path)
        if saved and language_code(saved.lang) != language_code(cfg.target_lang):
            saved = None
        return choose_parser(saved, cfg.parser, cfg.parser_model, cfg.target_lang)

    def __call__(self, sentence: str) -> Tree:
        words = Steering.from_text(sentence, self.task.vocabularies, is_complete=True)
        if not words.leaves:
            return Tree()
        return self._parser(sentence) if self.settings else self._force(sentence, words)

    @cached_property
    def _parser(self) -> Callable[[str], Tree]:
        assert self.settings
        parser = load_tree_parser(self.settings, "cpu")

        def parse(sentence: str) -> Tree:
            ((tree, problem),) = parser.parse([sentence])
            if problem:
                raise InputError(f"the sentence cannot be parsed: {problem}")
            return parse_tree(str(tree))  # With labels as in the training trees.

        return parse

    def _force(self, sentence: str, words: Steering) -> Tree:
        """The models' best tree for these words. The sentence stands in for its own source."""
        task, models = self.task, [*self.task.models]
        tokens = task.raw_input.encode([sentence])
        dataset = task.build_dataset_for_inference(tokens, [len(tokens[0])])
        device = next(task.models.parameters()).device
        sample = utils.apply_to_sample(lambda x: x.to(device), dataset.collater([dataset[0]]))
        options = task.search_options({"beam": 10, "distinct_shapes": False})
        generator = SyntaxTask.build_generator(task, models, options)
        return generator.generate(models, sample | {"steering": [words]})[0][0]["tree"]
