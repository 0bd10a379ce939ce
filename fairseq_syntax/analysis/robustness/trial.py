"""How translations suffer as source nouns become unknown (Gū, Shavarani and Sarkar 2018)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sacrebleu.metrics.base import Metric
from tqdm import tqdm

from fairseq_syntax.analysis.robustness.inputs import Source, encode_sources
from fairseq_syntax.analysis.robustness.results import Robustness, Sample
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub import Translator
from fairseq_syntax.metrics.system_output import match_lengths, read_references
from fairseq_syntax.syntax.conllu import parse_graph_at, split_graphs


@dataclass(frozen=True)
class Trial:
    """The sentences that can lose `nouns` nouns. Level k of the trial has k of them unknown.

    Attributes:
        sources: by their numbers in the file, counted from 1.
        references: for each reference file, its translations of those sentences.
    """

    nouns: int
    sources: dict[int, Source]
    references: list[list[str]]

    @classmethod
    def read(
        cls,
        parses: Path,
        references: Sequence[Path],
        nouns: int = 3,
        tags: Collection[str] = ("NOUN",),
        seed: int = 1,
        limit: int | None = None,
    ) -> "Trial":
        """Take the first `limit` sentences that have enough words with one of the UPOS `tags`."""
        records = list(split_graphs(parses))
        graphs = [parse_graph_at(parses, record) for record in records]
        texts = read_references(references)
        match_lengths([(parses, records), *zip(references, texts)])
        sources = {}
        for number, (record, graph) in enumerate(zip(records, graphs), 1):
            if sum(tag in tags for tag in graph.tags) < nouns:
                continue
            try:
                source = Source.draw(graph, tags, seed)
            except InputError as error:
                raise InputError.at(parses, record.line, f"{error} (its # text)") from None
            if len(source.nouns) >= nouns:
                sources[number] = source
            if len(sources) == limit:
                break
        if not sources:
            wanted = f"{nouns} words whose UPOS is {' or '.join(tags)}"
            raise InputError(f"no sentence of {parses} has {wanted}; see --nouns and --upos")
        return cls(nouns, sources, [[lines[n - 1] for n in sources] for lines in texts])

    @property
    def levels(self) -> range:
        return range(self.nouns + 1)

    def translate(self, translator: Translator, **options: Any) -> list[list[str]]:
        """One system's translations at each level."""
        if translator.task.is_parsing:
            raise InputError("robustness needs models that translate, not a parser")
        raw_input, sources = translator.task.raw_input, list(self.sources.values())
        levels = []
        for level in tqdm(self.levels, "translating", unit="level", leave=False, disable=None):
            tokens = encode_sources(raw_input, sources, level)
            results = translator.translate_encoded(tokens, **options)
            for number, result in zip(self.sources, results):
                if result.problem:
                    raise InputError(f"sentence {number} cannot be translated: {result.problem}")
            levels.append([result.text for result in results])
        return levels

    def score(
        self,
        translations: Mapping[str, list[list[str]]],
        metrics: Mapping[str, Metric],
        samples: int = 3,
    ) -> Robustness:
        """Score what `translate` gave for each system. The samples are the first sentences."""
        scores = {
            system: {
                name: [metric.corpus_score(lines, None).score for lines in levels]
                for name, metric in metrics.items()
            }
            for system, levels in translations.items()
        }
        shown = [
            Sample(
                number,
                self.references[0][index],
                [source.text(level) for level in self.levels],
                {name: [lines[index] for lines in levels] for name, levels in translations.items()},
            )
            for index, (number, source) in enumerate(list(self.sources.items())[:samples])
        ]
        signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
        return Robustness(list(self.levels), scores, signatures, shown, list(self.sources))
