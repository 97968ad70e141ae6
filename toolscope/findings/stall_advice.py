from toolscope.alerts.fixes import STALL_CAUSES, STALL_FIXES

__all__ = ["STALL_CAUSES", "STALL_FIXES"]
