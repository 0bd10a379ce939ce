import sys

from fairseq_syntax.hub import parser_back_end

sys.modules[__name__] = parser_back_end
