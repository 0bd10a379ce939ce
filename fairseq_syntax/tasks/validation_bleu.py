"""BLEU during training: fairseq's, but on natural text and with the language's tokeniser."""

import logging

from fairseq import utils
from fairseq.tasks.translation import TranslationTask
from sacrebleu.metrics import BLEU, BLEUScore
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.scorer import choose_tokenizer

logger = logging.getLogger(__name__)


def score_batch(task: TranslationTask, hypotheses: list[Tensor], references: Tensor) -> BLEUScore:
    cfg, words = task.cfg, task.target_dictionary

    def text(tokens: Tensor, unknown: str) -> str:
        if task.metadata and not cfg.eval_bleu_remove_bpe:
            line = task.vocabularies.target.text(tokens.tolist(), unknown)
        else:
            tokens = utils.strip_pad(tokens, words.pad()).cpu()
            line = words.string(tokens, cfg.eval_bleu_remove_bpe, unk_string=unknown)
        return task.tokenizer.decode(line) if task.tokenizer else line

    # The two unknowns differ, so that they never count as a match.
    ours = [text(tokens, "UNKNOWNTOKENINHYP") for tokens in hypotheses]
    theirs = [text(tokens, "UNKNOWNTOKENINREF") for tokens in references]
    if cfg.eval_bleu_print_samples:
        logger.info("example hypothesis: %s", ours[0])
        logger.info("example reference: %s", theirs[0])
    tokenizer = "none" if cfg.eval_tokenized_bleu else cfg.eval_bleu_tokenizer or None
    if tokenizer and tokenizer not in BLEU.TOKENIZERS:
        raise InputError(f"--eval-bleu-tokenizer must be one of {', '.join(BLEU.TOKENIZERS)}")
    tokenizer = tokenizer or choose_tokenizer(cfg.target_lang, theirs)
    return BLEU(tokenize=tokenizer).corpus_score(ours, [theirs])
