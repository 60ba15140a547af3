"""Provider clients, retries, prices and the recorder."""
