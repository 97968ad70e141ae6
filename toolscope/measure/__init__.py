"""Text in, numbers out. Every source measures through one `Measurer`."""

from toolscope.measure.content import Content, snapshot
from toolscope.measure.fingerprint import digest, identity_hash
from toolscope.measure.measurer import Measurer

__all__ = ["Content", "Measurer", "digest", "identity_hash", "snapshot"]
