"""Provider clients, retries, prices and metering."""
