import sys

from fairseq_syntax.hub import averaging

sys.modules[__name__] = averaging
