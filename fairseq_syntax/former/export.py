import sys

from fairseq_syntax.hub import export

sys.modules[__name__] = export
