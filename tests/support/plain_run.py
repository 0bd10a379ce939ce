"""Decodes a folder from `export --plain` in a process that cannot import our package."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.modules["fairseq_syntax"] = None
    from fairseq.models.transformer import TransformerModel

    from support import stock_run

    stock_run.pretend_to_be_trained()
    data, model, text = map(Path, sys.argv[1:])
    flags = ["--beam", 2, "--max-len-b", 8, "--post-process", "sentencepiece"]
    log = stock_run.call(stock_run.generate, data, "--path", model / "model.pt", *flags)
    hub = TransformerModel.from_pretrained(str(model)).eval()
    texts = hub.translate(text.read_text("utf-8").splitlines(), beam=2, max_len_b=8)
    print(json.dumps(["\n".join(log), texts]))
