"""The flags that our tasks share."""

from dataclasses import dataclass
from typing import Optional

from fairseq.tasks.translation import TranslationConfig
from omegaconf import II

from fairseq_syntax.generation.flags import TreeSearchFlags
from fairseq_syntax.models.presets import option


@dataclass
class SyntaxTranslationConfig(TreeSearchFlags, TranslationConfig):
    tree_output: Optional[str] = option(
        None, "write each sentence's id, a tab and its best tree; or CoNLL-U, if it is so named"
    )
    print_trees: bool = option(False, "in fairseq-interactive, print each hypothesis's tree")
    template: Optional[str] = option(None, "the top of every output tree, as (S (NP) (VP) .)")
    templates: Optional[str] = option(None, "file with a template, or a blank, for each sentence")
    like: Optional[str] = option(None, "a sentence whose shape every output is to have")
    template_depth: Optional[int] = option(
        None, "use only so many levels of a template (default: all, or 2 with --like)"
    )
    prefixes: Optional[str] = option(None, "file with each translation's first words")
    translations: Optional[str] = option(None, "file of translations, to find the best trees of")
    eval_bleu_tokenizer: Optional[str] = option(
        None, "sacrebleu's tokeniser for --eval-bleu (default: its choice for the target language)"
    )
    bert_cache: Optional[str] = option(None, "folder for a frozen BERT's states during training")
    transformer_cache: Optional[str] = option(None, "the same for --freeze-transformer")
    cpu_bf16: bool = option(False, "train under bfloat16 autocast on a CPU")
    parser: Optional[str] = option(None, "stanza, hanlp or spacy (default: the data's parser)")
    parser_model: Optional[str] = option(None, "the parser's model, a name or a folder")
    # With these, the task knows whether training is about to restore a checkpoint.
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    checkpoint_suffix: str = II("checkpoint.checkpoint_suffix")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")
    continue_once: Optional[str] = II("checkpoint.continue_once")
    seed: int = II("common.seed")
    # With these three, it knows which splits are for a loss, and which are to be decoded.
    valid_subset: str = II("dataset.valid_subset")
    gen_subset: str = II("dataset.gen_subset")
    decoding_with: Optional[str] = II("common_eval.path")
