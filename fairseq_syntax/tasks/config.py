"""The flags of the syntax_translation task."""

from dataclasses import dataclass
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum
from fairseq.tasks.translation import TranslationConfig
from omegaconf import II

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.models.presets import option

TreeOrder: Any = ChoiceEnum(["auto", "parallel", "left-to-right"])


@dataclass
class SyntaxTranslationConfig(TranslationConfig):
    tree_output: Optional[str] = option(None, "write each sentence's id, a tab and its best tree")
    tree_order: TreeOrder = option("auto", "order of decoding; auto is parallel where it can be")
    leaf_reward: float = option(
        SearchOptions.leaf_reward, "how much beam search favours trees that promise more leaves"
    )
    max_tree_depth: int = option(SearchOptions.max_tree_depth, "depth limit of decoded trees")
    template: Optional[str] = option(None, "the top of every output tree, as (S (NP) (VP) .)")
    templates: Optional[str] = option(None, "file with a template, or a blank, for each sentence")
    prefixes: Optional[str] = option(None, "file with each translation's first words")
    translations: Optional[str] = option(None, "file of translations, to find the best trees of")
    distinct_sentences: bool = option(False, "merge the hypotheses that share their words")
    eval_bleu_tokenizer: Optional[str] = option(
        None, "sacrebleu's tokeniser for --eval-bleu (default: its choice for the target language)"
    )
    bert_cache: Optional[str] = option(None, "folder for a frozen BERT's states during training")
    parser: Optional[str] = option(None, "stanza or hanlp, for raw text (default: the data's)")
    parser_model: Optional[str] = option(None, "the parser's model, a name or a folder")
    # With these three, the task knows whether training is about to restore a checkpoint.
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    checkpoint_suffix: str = II("checkpoint.checkpoint_suffix")
