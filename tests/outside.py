"""Where the real scans and the peers' environments are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("BIDSGATE_DATA", ROOT / ".data"))
PEERS = Path(os.environ.get("BIDSGATE_PEERS", ROOT / ".peers"))
