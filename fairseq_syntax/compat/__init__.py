"""Repairs that fairseq 0.12 needs, each with its reason.

None changes a model's weights or scores. The repair that must run before fairseq is imported is the
top-level module `fairseq_syntax_startup`.
"""

import functools

from fairseq_syntax.errors import FAIRSEQ_IS_MISSING, InputError, is_fairseq

try:
    from fairseq_syntax.compat import (
        commands,
        constrained_search,
        data_files,
        encoder_layer,
        hydra_errors,
        ngrams,
        user_dir,
    )
    from fairseq_syntax.compat.checkpoints import loading, saving
except ModuleNotFoundError as error:
    if not is_fairseq(error):
        raise
    raise InputError(FAIRSEQ_IS_MISSING) from None


@functools.cache
def apply_repairs() -> tuple[str, ...]:
    """Apply every repair that the installed versions need, once, and say what each does."""
    repairs = {
        "checkpoints load with their settings and meters": loading.allow_checkpoint_types,
        "a run on several processes can resume": loading.share_checkpoints,
        "training names the flags that it lacks": commands.check_training_flags,
        "--tokenizer moses asks for the languages": commands.require_languages,
        "a .bin is held against its index": data_files.check_indices,
        "a folder's name may hold a colon": data_files.keep_colons_in_names,
        "--num-batch-buckets is refused where numpy lacks its needs": data_files.refuse_buckets,
        "a kill or a full disk leaves no half checkpoint": saving.save_checkpoints_whole,
        "resuming with other weights frozen says what to do": saving.explain_changed_parameters,
        "--no-repeat-ngram-size works without its CUDA extension": ngrams.block_repeated_ngrams,
        "--constraints works where few words are allowed": constrained_search.prefer_possible,
        "--user-dir may be spelt in any way": user_dir.accept_any_spelling,
        "fairseq-hydra-train names a mistake without a traceback": hydra_errors.let_errors_through,
    }
    if encoder_layer.HAS_PRIVATE_KERNEL:
        repairs["the Transformer avoids a private torch kernel"] = encoder_layer.avoid_kernel
    else:
        repairs["Transformers saved by fairseq 0.12.2 load"] = encoder_layer.drop_kernel_weights
    for repair in repairs.values():
        repair()
    return tuple(repairs)
