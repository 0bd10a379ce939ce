"""BERTs small enough to build in a test, saved as the hub's are."""

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

WINDOW = 32


def build_bert(folder, text, kind="bert", seed=0):
    """`bert` pads with 0 and cuts with WordPiece; `xlm-roberta` pads with 1 and cuts by unigram."""
    if kind == "bert":
        specials = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]"}
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=200, special_tokens=[*specials.values()])
    else:
        specials = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>"}
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(
            vocab_size=150, special_tokens=[*specials.values()], unk_token="<unk>"
        )
    tokenizer.train([str(text)], trainer)
    tokens = {f"{name}_token": token for name, token in specials.items()}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **tokens).save_pretrained(
        folder
    )
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=24,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=WINDOW + 2 * (kind != "bert"),
        pad_token_id=tokenizer.token_to_id(specials["pad"]),
        initializer_range=0.2,
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder
