"""The `mail` server: sending over SMTP, or saving a draft."""
