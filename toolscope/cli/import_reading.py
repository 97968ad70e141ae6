from toolscope.importing.reading import store_all

__all__ = ["store_all"]
