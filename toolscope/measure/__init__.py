"""Text in, numbers out. Every source measures through one `Measurer`."""

from toolscope.measure.content import Content, snapshot
from toolscope.measure.fingerprint import digest, identity_hash
from toolscope.measure.measurer import Measurer
from toolscope.measure.sealing import Sealer

__all__ = ["Content", "Measurer", "Sealer", "digest", "identity_hash", "snapshot"]
