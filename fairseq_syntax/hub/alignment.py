"""From fairseq's alignment of pieces to an alignment of words."""

from collections.abc import Iterable, Sequence

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.text.subwords import share_out


def align_words(
    pieces: Iterable[tuple[int, int]],
    codec: TextCodec,
    source: str,
    spellings: Sequence[str],
    text: str,
) -> tuple[tuple[int, int], ...]:
    """Two words are aligned if any of their pieces are. The pairs are in the order of `text`.

    Args:
        pieces: pairs of a piece of the `source`, as `codec` cuts it, and one of the `spellings`.
    """
    ends = codec.offsets(source)
    sizes = ["x" * (end - start) for start, end in zip([0, *ends], ends)]
    theirs, ours = share_out(sizes, source.split()), share_out(spellings, text.split())
    pairs = {
        (ours[j], theirs[i]) for i, j in pieces if 0 <= i < len(theirs) and spellings[j].strip()
    }
    return tuple((i, j) for j, i in sorted(pairs))
