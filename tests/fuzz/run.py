"""Coverage-guided fuzzing, by hand and not in CI. From the project's root, after `pip install atheris`:

    python -m tests.fuzz.run codec|envelope|log|file CORPUS_FOLDER -max_total_time=600 -timeout=20

Real samples in the folder speed it up. Put what it finds in tests/codecs/test_any_bytes.py.
"""

import sys

import atheris

with atheris.instrument_imports(include=["ode.codecs"]):
    from tests.support.codec_properties import CHECKS

if __name__ == "__main__":
    check = CHECKS[sys.argv.pop(1)]
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
