"""A BERT, plain or from a model folder, that turns parsed sentences into vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from fairseq_syntax.data.annotations.wordpieces import make_windows
from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.folder import Metadata
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub.export.model_folder import load_model
from fairseq_syntax.io.batches import batch_by_length
from fairseq_syntax.models.pretrained.bert import build_bert
from fairseq_syntax.modules.bert import Bert, find_bert
from fairseq_syntax.syntax.graph import Graph

_BATCH_PIECES = 2_000


@dataclass(frozen=True)
class BertReader:
    """Reads up to layer `layers`, as the translation models do. No sentence may be empty."""

    tokenizer: BertTokenizer
    bert: Bert
    layers: int

    @classmethod
    def load(cls, name: str, device: str, layers: int = 0) -> "BertReader":
        """`name` is an exported model, a BERT's folder or its name. 0 layers means all."""
        if Path(name).is_file():
            raise InputError(
                f"{name} is a file; fairseq-syntax export turns a checkpoint into a model"
            )
        if Metadata.load(Path(name)):
            translator = load_model(Path(name), None, None)
            bert = find_bert(translator)
            if bert is None:
                raise InputError(f"the model in {name} has no BERT")
            tokenizer = translator.task.vocabularies.require_graphs().bert
        else:
            tokenizer = BertTokenizer.from_pretrained(name)
            bert = build_bert(tokenizer.config, name, layers, frozen=True)
        depth = int(bert.model.config.num_hidden_layers)  # type: ignore[union-attr, arg-type]
        if layers > depth:
            raise InputError(f"--bert-layers {layers}: the BERT in {name} has {depth}")
        return cls(tokenizer, bert.to(device).eval(), layers or depth)

    def word_vectors(self, graphs: Sequence[Graph]) -> list[Tensor]:
        """For each sentence [words, C]: the mean of each word's pieces, in the last layer."""
        vectors = {}
        for index, states in self._read(graphs):
            sizes = [len(self.tokenizer.word(word)) for word in graphs[index].words]
            vectors[index] = torch.stack([word.mean(dim=0) for word in states[-1].split(sizes)])
        return [vectors[index] for index in range(len(graphs))]

    def sentence_vectors(self, graphs: Sequence[Graph]) -> Tensor:
        """[1 + layers, sentences, C]: each sentence's mean piece, from the embeddings up."""
        vectors = torch.empty(1 + self.layers, len(graphs), self.bert.width)
        for index, states in self._read(graphs):
            vectors[:, index] = states.mean(dim=1)
        return vectors

    @torch.no_grad()
    def _read(self, graphs: Sequence[Graph]) -> Iterator[tuple[int, Tensor]]:
        """In any order: a sentence's index and states [1 + layers, P, C], less [CLS] and [SEP]."""
        spec, device = self.tokenizer.spec, next(self.bert.parameters()).device
        pieces = ([i for word in g.words for i in self.tokenizer.word(word)] for g in graphs)
        ids = [torch.tensor([spec.first, *inner, spec.last]) for inner in pieces]
        batches = [*batch_by_length(range(len(ids)), lambda index: len(ids[index]), _BATCH_PIECES)]
        for batch in tqdm(batches, "BERT", disable=None, leave=False):
            windows = make_windows([ids[index] for index in batch], spec)
            hidden = self.bert.model(
                input_ids=windows["ids"].to(device),
                attention_mask=windows["is_piece"].long().to(device),
                output_hidden_states=True,
            ).hidden_states
            states = torch.stack(hidden[: 1 + self.layers]).flatten(1, 2).float().cpu()
            for index, places in zip(batch, windows["read"]):
                yield index, states[:, places[1 : len(ids[index]) - 1]]
