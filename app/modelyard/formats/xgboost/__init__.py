"""The models that XGBoost saves as JSON or UBJSON."""
