"""One input, from the sentences that the model is to read to the finished translations."""

from dataclasses import replace

from fairseq_syntax.errors import InputError
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.hub.decoding import Decoding, Sentence
from fairseq_syntax.hub.markup.placeholders import free_stand_ins, settle
from fairseq_syntax.hub.markup.reading import Line, read_line, without_tags
from fairseq_syntax.hub.markup.writing import finish
from fairseq_syntax.hub.requests import GivenText
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.text.sentences import split

_UNSPLIT = (
    "it holds {} sentences, which were translated as one, so some may be lost; "
    "give each its own line, or pass --no-split-sentences"
)
_ACROSS_WORDS = "its markup is not in whole words of its parse; pass --parser, or --markup off"


class Job:
    """`parts` are the sentences to translate, without markup. There are none after a `problem`.

    Args:
        stand_ins: the numbers that may stand for placeholders, best first.
    """

    def __init__(
        self, asked: Sentence, decoding: Decoding, markup: str, splits: bool, stand_ins: list[str]
    ) -> None:
        self.decoding, self.parts = decoding, list[Sentence]()
        self.problem: str | None = None
        self.warning: str | None = None
        texts = [asked.text, getattr(asked.steering, "text", ""), *asked.terms]
        try:
            self.line = read_line(asked.text, markup, free_stand_ins(stand_ins, texts))
            whole = self._plain(asked)
        except InputError as error:
            self.line, self.problem = Line("", ""), str(error)
            return
        text, self.spans = whole.text, [(0, len(whole.text))]
        if splits and isinstance(asked.source, str) and not whole.steering.is_complete:
            blocks, language = self.line.blocks(), decoding.task.cfg.source_lang
            cut = [part for block in blocks if block.strip() for part in split(block, language)]
            # Terms, a prefix and a list of translations are for the whole line.
            if len(cut) > 1 and (whole.steering.leaves or whole.terms or decoding.n > 1):
                self.warning = _UNSPLIT.format(len(cut))
            elif cut:
                self.spans = paragraphs.find(cut, "".join(blocks))
            self.parts = [whole._replace(source=text[start:end]) for start, end in self.spans]
        self.parts = self.parts or [whole]

    def finish(self, lists: list[list[Translation]]) -> list[Translation]:
        """The input's translations, from those of each of its `parts`."""
        if self.problem:
            return [finish(self.decoding.copy("", self.problem), self.line)]
        sentences, by_text = [part.text for part in self.parts], dict[str, Translation]()
        for results in zip(*lists):
            parts = [*map(self._settle, results, self.parts, self.spans)]
            result = finish(paragraphs.join(self.line.text, sentences, parts), self.line)
            by_text.setdefault(result.text, result.marked(self.warning))
        return [*by_text.values()]

    def _plain(self, asked: Sentence) -> Sentence:
        """With the line's placeholders hidden in its terms and its given text too."""
        line, steering, given = self.line, asked.steering, None
        needs_links = bool(line.tags or line.placeholders or self.decoding.options.print_alignment)
        if not line.has_markup:
            source = line.text if isinstance(asked.source, str) else asked.source
            return asked._replace(source=source, needs_links=needs_links)
        if isinstance(steering, GivenText):
            text = line.hide(without_tags(steering.text) if line.is_escaped else steering.text)
            new = self.decoding.task.steer("prefix", text)
            steering = replace(steering, leaves=new.leaves, spellings=new.spellings)
            given = text if steering.is_complete else None
        if line.tags and not (line.text.strip() or steering.leaves):
            steering = replace(steering, is_complete=False)
        terms = [*map(line.hide, asked.terms)]
        plain = Sentence(line.text, steering, terms, needs_links or given is not None, given)
        if isinstance(asked.source, Graph) and self.decoding.task.raw_input.needs_graphs:
            return plain._replace(source=self._plain_parse(asked.source))
        return plain

    def _plain_parse(self, graph: Graph) -> Graph | str:
        """With stand-ins as words. If markup has shaped the parse, the text is parsed again."""
        line, inputs = self.line, self.decoding.task.raw_input
        words = tuple(line.hide("\n".join(graph.words)).split("\n"))
        spellings = line.hide("\n".join(token.text for token in graph.tokens)).split("\n")
        if line.tags or line.placeholders.keys() - {*words}:
            if inputs.needs_parser and not inputs.settings:
                raise InputError(_ACROSS_WORDS)
            return line.text
        tokens = tuple(token._replace(text=text) for token, text in zip(graph.tokens, spellings))
        return replace(graph, words=words, tokens=tokens, text=line.text)

    def _settle(self, result: Translation, part: Sentence, span: tuple[int, int]) -> Translation:
        if self.line.placeholders and not result.problem:
            result = settle(result, part.text, self.line, part.steering.is_complete)
        if links := result.links:
            return replace(result, links=links._replace(source=links.source + span[0]))
        return result
