"""The `weather` server: forecasts from Open-Meteo."""
