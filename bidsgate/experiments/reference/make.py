"""The only case is the clean twin."""

from bidsgate.engine.experiment import Maker

MAKER = Maker(prepare=lambda source, _, writer: writer.twin(source.scan))
