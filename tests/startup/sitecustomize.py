"""Makes Python look for garbage less often. scripts/test.sh gives this to every process.

torch and transformers make a million objects as they are imported. By default, walking over those
again and again, and once more at exit, takes a third of a short command's time.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
