"""The Streamlit dashboard. Its views draw what the store's queries return, and hold no SQL."""
