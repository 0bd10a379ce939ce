"""Translation, set up as fairseq-generate sets it up."""

from pathlib import Path
from statistics import mean
from typing import Any

import sacrebleu
from fairseq import checkpoint_utils, options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from benchmarking.job import Batches, ModelJob
from benchmarking.rows import STOCK_MODELS, Settings
from fairseq_syntax.data.folder import Metadata
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.parsers.loading import load_tree_parser
from fairseq_syntax.parsers.settings import OUR_PARSER, ParserSettings

_CAP = ["--max-len-a", "1.5", "--max-len-b", "10"]
_OWN_FLAGS = {"seq2drnn": ["--tree-order", "parallel"]}


class Decoding(ModelJob):
    def __init__(self, settings: Settings, scratch: Path, model: str, beam: int) -> None:
        super().__init__(settings, scratch, model)
        task = "translation" if model in STOCK_MODELS else "syntax_translation"
        flags = [*_CAP, *_OWN_FLAGS.get(model, []), *settings.decoding.get(model, [])]
        flags += ["--beam", str(beam)]
        self.details["flags"] = " ".join(flags)
        argv = [str(settings.data.path), "--task", task, *flags]
        args = options.parse_args_and_arch(options.get_generation_parser(), argv)
        self.cfg = convert_namespace_to_omegaconf(args)
        self.task = tasks.setup_task(self.cfg.task)
        self.models, _ = checkpoint_utils.load_model_ensemble(
            [str(settings.checkpoint(model))], task=self.task
        )
        for network in self.models:
            (network.half() if settings.fp16 else network).to(settings.device)
            network.prepare_for_inference_(self.cfg)
        self.task.load_dataset("test")
        self.dataset = self.task.dataset("test")
        self.references = list(read_lines(settings.references))
        if len(self.references) != len(self.dataset):
            raise InputError(
                f"{settings.references} has {len(self.references)} lines, and the test split of "
                f"{settings.data.path} has {len(self.dataset)}"
            )
        folder, words = settings.data, (self.task.src_dict, self.task.tgt_dict)
        self.codec = Vocabularies.load(folder, Metadata.load(folder.path), *words).target
        self.generator = self.task.build_generator(self.models, self.cfg.generation)

    def choose_batches(self) -> Batches:
        return self.spread_batches(self.settings.decode_batches)

    def run(self, batches: Batches) -> None:
        self.outputs = {}
        for batch in batches:
            sample = self.collate(batch)
            indices = sample["id"].tolist()
            sample = utils.move_to_cuda(sample) if self.on_gpu else sample
            results = self.task.inference_step(self.generator, self.models, sample)
            for index, (best, *_) in zip(indices, results):
                self.outputs[index] = best["tokens"][:-1].tolist()

    def describe(self) -> dict[str, Any]:
        texts = [*map(self.codec.text, self.outputs.values())]
        references = [self.references[index] for index in self.outputs]
        return super().describe() | {
            "bleu": sacrebleu.corpus_bleu(
                texts, [references], lowercase="".join(texts).islower()
            ).score,
            "at_cap": mean(len(tokens) >= self._cap(i) for i, tokens in self.outputs.items()),
        }

    def _cap(self, index: int) -> int:
        """By the sentence's own length. A stock model may pass it, as its cap is the batch's."""
        search = self.cfg.generation
        return int(search.max_len_a * len(self.dataset[index]["source"]) + search.max_len_b)


class DecodingThenParsing(Decoding):
    def __init__(self, settings: Settings, scratch: Path, model: str, beam: int) -> None:
        super().__init__(settings, scratch, model, beam)
        choice = ParserSettings(OUR_PARSER, settings.data.target, str(settings.parser))
        self.parser = load_tree_parser(choice, settings.device)

    def run(self, batches: Batches) -> None:
        super().run(batches)
        self.parser.parse([*map(self.codec.text, self.outputs.values())], self.settings.batch_size)
