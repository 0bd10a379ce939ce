"""Updates through fairseq's own trainer."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from fairseq import checkpoint_utils, tasks
from fairseq.trainer import Trainer

from benchmarking.job import Batches, ModelJob
from benchmarking.rows import Settings
from fairseq_syntax.data.datasets import InMemoryDataset
from fairseq_syntax.data.state_cache import BertCache
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.bert import find_bert


class Training(ModelJob):
    """With `whole_bert`, the checkpoint's model is built anew over all of its BERT's layers."""

    changes: ClassVar[Mapping[str, object]] = {}  # To the checkpoint's settings.

    def __init__(
        self, settings: Settings, scratch: Path, model: str, whole_bert: bool = False
    ) -> None:
        super().__init__(settings, scratch, model)
        overrides = {
            "data": str(settings.data.path),
            "save_dir": str(scratch),
            "restore_file": "checkpoint_last.pt",
            "eval_bleu": False,
            "bert_cache": None,
            "cpu": not self.on_gpu,
            "fp16": settings.fp16,
            "amp": False,
            "distributed_world_size": 1,
            **self.changes,
        } | ({"bert_layers": 0} if whole_bert else {})
        state = checkpoint_utils.load_checkpoint_to_cpu(str(settings.checkpoint(model)), overrides)
        cfg = state["cfg"]
        self.task = tasks.setup_task(cfg.task)
        network = self.task.build_model(cfg.model, from_checkpoint=not whole_bert)
        if not whole_bert:
            network.load_state_dict(state["model"], model_cfg=cfg.model)
        self.trainer = Trainer(cfg, self.task, network, self.task.build_criterion(cfg.criterion))
        self.task.load_dataset(cfg.dataset.train_subset)
        self.dataset = self.task.dataset(cfg.dataset.train_subset)
        self.trainer.begin_epoch(1)

    def choose_batches(self) -> Batches:
        return self.spread_batches(self.settings.train_batches)

    def run(self, batches: Batches) -> None:
        for batch in batches:
            self.trainer.train_step([self.collate(batch)], raise_oom=True)


class FineTuning(Training):
    """BERT learns too, as it does by default."""

    changes: ClassVar[Mapping[str, object]] = {"freeze_bert": False}


class CachedTraining(Training):
    """BERT's states come from a cache of the sentences timed, which is filled beforehand."""

    def warm_up(self, batches: Batches) -> None:
        bert = find_bert(self.trainer.get_model())
        if not bert.frozen:
            raise InputError(f"{self.model_name} was not trained with --freeze-bert")
        sentences = [index for batch in batches for index in batch]
        pieces = InMemoryDataset(self.dataset.pieces[index] for index in sentences)
        folder = self.scratch / self.model_name

        def fill() -> None:
            self.cache = BertCache(folder, bert, pieces, self.dataset.bert)

        # Opening a cache reads all the weights, however few sentences it has.
        self.details["cache_fill_seconds"] = self.seconds(fill)
        self.details["cache_open_seconds"] = self.seconds(fill)
        places = {index: place for place, index in enumerate(sentences)}
        self.dataset.states = lambda indices: self.cache([places[index] for index in indices])
        super().warm_up(batches)
